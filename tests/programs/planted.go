// `planted N` works for about N seconds, 70% of them in plantedHot, which Go inlines.
package main

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"unsafe"
)

const rounds, processClock = 10, 2

var state uint64 = 1

func cpuSeconds() float64 {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, processClock, uintptr(unsafe.Pointer(&now)), 0)
	return float64(now.Nano()) / 1e9
}

func plantedHot(x uint64, steps int) uint64 {
	for ; steps > 0; steps-- {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	return x
}

//go:noinline
func caller(steps int) {
	state = plantedHot(state, steps)
}

//go:noinline
func other(steps int) {
	x := state
	for ; steps > 0; steps-- {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	state = x
}

func main() {
	size, err := strconv.ParseFloat(os.Args[1], 64)
	if err != nil {
		panic(err)
	}
	steps, hot := int(size*5e8/rounds), 0.0
	for round := 0; round < rounds; round++ {
		began := cpuSeconds()
		caller(steps * 7 / 10)
		hot += cpuSeconds() - began
		other(steps * 3 / 10)
	}
	fmt.Printf("hot %.3f\ntotal %.3f\n", hot, cpuSeconds())
}
