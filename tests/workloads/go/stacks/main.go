// Usage: stacks SECONDS CASE...
// Spends that long in each case, all of whose stacks are known.
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	sink    int
	nowhere *int
	kept    [1 << 12]*[8]*int
	cases   = map[string]func(){
		"inlined": inlined, "system_stack": systemStack, "clock": clock, "collector": collector,
		"growth": growth, "signals": signals, "faults": faults, "preempted": preempted,
		"barriers": barriers, "rivals": rivals,
	}
)

func inner(n int) (sum int) {
	for i := 0; i < n; i++ {
		sum = sum*31 + i // the hot line
	}
	return
}

func outer(n int) int { return inner(n) + 1 }

//go:noinline
func leaf(n int) int { return outer(n) }

func inlined() { sink += leaf(100000) }

func systemStack() {
	var pcs [16]uintptr
	for i := 0; i < 200; i++ {
		sink += runtime.Callers(0, pcs[:])
	}
}

func clock() {
	for i := 0; i < 2000; i++ {
		sink += time.Now().Nanosecond()
	}
}

func collector() {
	for i := range kept {
		kept[i] = new([8]*int)
	}
	runtime.GC()
}

//go:noinline
func shuffle() {
	for i := range kept {
		kept[i] = kept[(i*7+1)%len(kept)]
	}
}

// Writes pointers while the collector marks.
func barriers() {
	var done int32
	for i := range kept {
		kept[i] = new([8]*int)
	}
	go func() {
		ballast := make([]*int, 1<<21)
		runtime.GC()
		runtime.KeepAlive(ballast)
		atomic.StoreInt32(&done, 1)
	}()
	for atomic.LoadInt32(&done) == 0 {
		shuffle()
	}
}

func descend(depth int) int {
	if depth == 0 {
		return 0
	}
	var room [256]int
	room[depth] = depth
	return descend(depth-1) + room[sink&255]
}

func growth() {
	done := make(chan int)
	go func() { done <- descend(20) }()
	sink += <-done
}

var left, right func(int) int

func goLeft(depth int) int {
	var room [64]int
	if room[sink&63] = depth; depth == 0 {
		return 0
	}
	return left(depth-1) + room[depth&63]
}

func goRight(depth int) int {
	var room [64]int
	if room[sink&63] = depth; depth == 0 {
		return 0
	}
	return right(depth-1) + room[depth&63]
}

// Two kinds of goroutine grow by indirect calls, and take over each other's freed stacks.
func rivals() {
	left, right = goLeft, goRight
	done := make(chan int)
	for i := 0; i < 4; i++ {
		go func() { done <- left(40) }()
		go func() { done <- right(40) }()
	}
	for i := 0; i < 8; i++ {
		<-done
	}
}

// The loop has no call, so only a signal can stop it for the scheduler.
func preempted() {
	var done int32
	go func() {
		for i := 0; i < 50; i++ {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats) // stops the world
		}
		atomic.StoreInt32(&done, 1)
	}()
	waitFor(&done)
}

//go:noinline
func waitFor(done *int32) {
	for atomic.LoadInt32(done) == 0 {
	}
}

func signals() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	process, thread := syscall.Getpid(), syscall.Gettid()
	for i := 0; i < 100; i++ {
		_ = syscall.Tgkill(process, thread, syscall.SIGURG)
	}
}

//go:noinline
func fault() int { return *nowhere }

func faults() {
	defer func() {
		_ = recover()
		sink += leaf(100000)
	}()
	sink += fault()
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	for _, name := range os.Args[2:] {
		for end := cpuSeconds() + seconds; cpuSeconds() < end; {
			cases[name]()
		}
	}
}
