# Holds the controller's namespaces, and tidies up if the bed's maker dies.
set -eu
bed=$1

mount --bind "$bed/etc/hosts" /etc/hosts
# ssh finds ~/.ssh through passwd, not $HOME. Moving the home leaves the real one in sight.
mount --bind "$bed/controller/passwd" /etc/passwd
ip -batch - <<END
link set lo up
link add bridge0 address 02:00:00:00:00:fe type bridge
address add 10.213.0.254/24 dev bridge0
link set bridge0 up
END

echo $$
read -r _ || rm -rf --one-file-system "$bed"
