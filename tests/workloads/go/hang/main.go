// Two goroutines wait for ever in C, one of them under a callback.
package main

// void hang(void);
// void call_back(void);
import "C"

//export calledBack
func calledBack() { C.hang() }

func main() {
	go func() { C.call_back() }()
	C.hang()
}
