// Spends a while in each place where a Go stack is hard to follow.
// With ADDRESSES set, it prints what the runtime knows of some of its own addresses instead.
package main

/*
static volatile long sink;
extern void fromC(void);
static __attribute__((noinline)) void inC(void) { for (long i = 0; i < 1000000; i++) sink += i; }
static void callsGo(void) { fromC(); sink++; }
static __attribute__((noinline)) void losesPointer(void) {
	long n = 1000000;
	__asm__ volatile("mov $8, %%rbp; 1: dec %0; jnz 1b" : "+r"(n) :: "rbp");
}
*/
import "C"

import (
	"runtime"
	"syscall"
	"time"
)

var sink int

func inner(n int) {
	for ; n > 0; n-- { // the hot loop
		sink += n
	}
}

func outer() { inner(1000000) }

// It has no frame, so frame pointers lose its caller.
//
//go:noinline
func leaf() { outer() }

//go:noinline
func generic[T any](T) { leaf() }

//go:noinline
func descend(depth int) int {
	var wide [250]int
	if wide[sink&127] = depth; depth == 0 {
		leaf()
		return 0
	}
	return descend(depth-1) + wide[sink&127]
}

//export fromC
func fromC() { leaf() }

func inGeneric()  { generic(1); generic("") }
func inDeep()     { descend(50) }
func inCgo()      { C.inC() }
func inCallback() { C.callsGo() }
func inLost()     { C.losesPointer() }

func inVdso() {
	for n := 0; n < 1000; n++ {
		sink += time.Now().Nanosecond()
	}
}

func inSystemStack() { runtime.Stack(make([]byte, 999), false) }

func inSignal() {
	for n := 0; n < 100; n++ {
		syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGURG)
	}
}

func cpuMicroseconds() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return (usage.Utime.Nano() + usage.Stime.Nano()) / 1000
}

func printAddresses() {
	pc, _, _, _ := runtime.Caller(0)
	for ; runtime.FuncForPC(pc) != nil; pc -= 101 {
		function := runtime.FuncForPC(pc)
		file, line := function.FileLine(pc)
		println(pc, function.Entry(), line, file, function.Name())
	}
}

func main() {
	if _, isSet := syscall.Getenv("ADDRESSES"); isSet {
		printAddresses()
		return
	}
	works := []func(){inGeneric, inDeep, inCgo, inCallback, inLost, inVdso, inSystemStack, inSignal}
	for _, work := range works {
		for end := cpuMicroseconds() + 150000; cpuMicroseconds() < end; {
			work()
		}
	}
}
