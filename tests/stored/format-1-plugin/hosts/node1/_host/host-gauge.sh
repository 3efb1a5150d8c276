
        trap 'echo 4.0 >level.txt; exit' INT
        while sleep 0.05; do :; done
    