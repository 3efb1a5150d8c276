
        trap 'echo "$(date +%s.%N) 6.0" >>gauge.txt; exit' TERM
        echo "$FLEETPROF_PID" >pid.txt
        printf '%s\n' Linux node1 >checked.txt
        echo "$(date +%s.%N) 2.0" >gauge.txt
        sleep 600 & wait
    