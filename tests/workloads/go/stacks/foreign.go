package main

// long c_outer(long count);
// void c_calls_back(void);
import "C"

func init() {
	cases["into_c"] = intoC
	cases["out_of_c"] = outOfC
	cases["nested_c"] = nestedC
}

func intoC() { sink += int(C.c_outer(100000)) }

func outOfC() { C.c_calls_back() }

//export calledBack
func calledBack() {
	if nested {
		intoC()
	} else {
		sink += leaf(100000)
	}
}

var nested bool

func nestedC() {
	nested = true
	C.c_calls_back()
	nested = false
}
