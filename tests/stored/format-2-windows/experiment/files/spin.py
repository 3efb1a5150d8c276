import sys, time

def spin(seconds):
    while time.process_time() < seconds:
        sum(range(20000))

print("up", flush=True)
spin(float(sys.argv[1]))
