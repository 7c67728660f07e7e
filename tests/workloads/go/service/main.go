// Usage: service SECONDS [PROFILE]
// An HTTP service and its clients, which keep the collector and cgo busy. Go's own profile is written to PROFILE.
package main

// #cgo framepointers CFLAGS: -fno-omit-frame-pointer
// static unsigned long checksum(const char* bytes, long size) {
//   unsigned long sum = 0;
//   for (int round = 0; round < 8; ++round)
//     for (long index = 0; index < size; ++index) sum = sum * 31 + bytes[index];
//   return sum;
// }
import "C"

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime/pprof"
	"strconv"
	"time"
	"unsafe"
)

type item struct {
	Name string
	Tags []string
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func serve(response http.ResponseWriter, _ *http.Request) {
	var items []*item
	for i := 0; i < 200; i++ {
		items = append(items, &item{"item " + strconv.Itoa(i), []string{"new", strconv.Itoa(i * i)}})
	}
	body, err := json.Marshal(items)
	check(err)
	response.Header().Set("ETag", fmt.Sprint(C.checksum((*C.char)(unsafe.Pointer(&body[0])), C.long(len(body)))))
	_, _ = response.Write(body)
}

func request(url string) {
	for client := (http.Client{Transport: &http.Transport{}}); ; {
		response, err := client.Get(url)
		check(err)
		_, _ = io.Copy(io.Discard, response.Body)
		check(response.Body.Close())
	}
}

func main() {
	seconds, err := strconv.Atoi(os.Args[1])
	check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	if len(os.Args) > 2 {
		profile, err := os.Create(os.Args[2])
		check(err)
		check(pprof.StartCPUProfile(profile))
		defer pprof.StopCPUProfile()
	}
	go func() { check(http.Serve(listener, http.HandlerFunc(serve))) }()
	for i := 0; i < 8; i++ {
		go request("http://" + listener.Addr().String())
	}
	time.Sleep(time.Duration(seconds) * time.Second)
}
