// Calls for prof latency whose stacks grow and whose goroutines change thread.
package main

import "runtime"

//go:noinline
func descend(depth int) byte {
	var frame [512]byte
	frame[depth] = byte(depth)
	if depth == 1 {
		runtime.Gosched()
		return 1
	}
	return descend(depth-1) + frame[depth/2]
}

//go:noinline
func risk(fails bool) {
	if fails {
		panic("planned")
	}
}

func main() {
	done := make(chan byte)
	for i := 0; i < 40; i++ {
		go func(fails bool) {
			defer func() { _ = recover(); done <- descend(100) }()
			risk(fails)
		}(i%4 == 0)
	}
	for i := 0; i < 40; i++ {
		<-done
	}
}
