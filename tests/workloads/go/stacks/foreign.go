package main

// long c_outer(long count);
// void c_calls_back(void);
import "C"

func init() {
	cases["into_c"] = intoC
	cases["out_of_c"] = outOfC
}

func intoC() { sink += int(C.c_outer(100000)) }

func outOfC() { C.c_calls_back() }

//export calledBack
func calledBack() { sink += leaf(100000) }
