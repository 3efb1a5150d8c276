# PID 1 of a host. It reaps orphans, and when its input ends the kernel ends all the rest.
set -eu
bed=$1 name=$2 checkout=$3 sshd=$4 hierarchies=("${@:5}")

read -r outer_pid _ </proc/self/stat
mount -t proc proc /proc
echo "$name" >/proc/sys/kernel/hostname

# Either may lie in a folder that is about to be hidden.
exec 3<"$bed"
[[ ! -d $checkout ]] || exec 4<"$checkout"
bind() { mount --no-canonicalize --bind "$@"; }

mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/bed /run/sshd
mkdir -m 1777 /run/lock
bind /proc/self/fd/3 /run/bed
mount -t tmpfs -o mode=1777 tmpfs /tmp
# Names in here often hold a pid, and every host has the same pids.
mount -t tmpfs -o mode=1777 tmpfs /dev/shm
bind "/run/bed/$name/var-tmp" /var/tmp
bind "/run/bed/$name/home" /home
bind "/run/bed/$name/boot_id" /proc/sys/kernel/random/boot_id
for file in hosts passwd shadow sudoers; do
  [[ ! -e /etc/$file ]] || bind "/run/bed/etc/$file" "/etc/$file"
done
for file in btmp wtmp lastlog; do # sshd would record its logins as the machine's
  [[ ! -e /var/log/$file ]] || bind /dev/null "/var/log/$file"
done
if [[ -e /proc/self/fd/4 && ! -d $checkout ]]; then
  mkdir -p "$checkout"
  bind /proc/self/fd/4 "$checkout"
  mount -o remount,bind,ro "$checkout"
fi
exec 3<&- 4<&-

if ((${#hierarchies[@]})); then # it sees only its own cgroups, and their figures as the machine's
  umount --lazy /sys/fs/cgroup
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  for each in "${hierarchies[@]}"; do
    mkdir "/sys/fs/cgroup/$each"
    if [[ $each == unified ]]; then kind=(-t cgroup2); else kind=(-t cgroup -o "$each"); fi
    mount "${kind[@]}" cgroup "/sys/fs/cgroup/$each"
    echo 0 >"/sys/fs/cgroup/$each/user.slice/cgroup.procs"
  done
  for each in cpu io memory; do
    bind "/sys/fs/cgroup/unified/$each.pressure" "/proc/pressure/$each"
  done
  bind "/run/bed/$name/stat" /proc/stat
fi

"$sshd" -D -e -f /run/bed/sshd_config </dev/null >&2 &
echo "$outer_pid"
read -r _
