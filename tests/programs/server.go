// Counts requests, and keeps the collector and the scheduler busy.
package main

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

var garbage []byte

func main() {
	var count int64
	go func() {
		for range time.Tick(time.Millisecond) {
			garbage = make([]byte, 1<<18)
		}
	}()
	door, _ := net.Listen("tcp", "127.0.0.1:8000")
	fmt.Println("up")
	http.Serve(door, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, atomic.AddInt64(&count, 1))
	}))
}
