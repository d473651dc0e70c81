// Usage: rounds ROUNDS
// Registers a slice of Go's heap while goroutines update it atomically, read a pipe into it, keep
// the collector busy, and recover from SIGSEGV.
package main

// #cgo LDFLAGS: -lround
// #include "round.h"
import "C"

import (
	"encoding/binary"
	"log"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"unsafe"
)

const (
	size    = 8 << 20
	stride  = C.ROUND_STRIDE
	counter = 8
	message = 16
)

var (
	buffer  = make([]byte, size)
	garbage *[4096]byte
)

func require(holds bool, failure string) {
	if !holds {
		log.Fatal(failure)
	}
}

func count(pass uint64) {
	for at := 0; at < size; at += stride {
		word := (*uint64)(unsafe.Pointer(&buffer[at+counter]))
		require(atomic.AddUint64(word, 1) == pass, "lost a write")
	}
}

func pipeReader() func(uint64) {
	source, sink, err := os.Pipe()
	require(err == nil, "no pipe")
	return func(turn uint64) {
		place := buffer[turn*37*stride%size+message:][:8]
		require(binary.Write(sink, binary.LittleEndian, turn) == nil, "a write failed")
		_, err := source.Read(place)
		require(err == nil && binary.LittleEndian.Uint64(place) == turn, "lost a read")
	}
}

func churn(turn uint64) {
	defer func() { require((recover() != nil) == (turn%1000 == 0), "a fault went astray") }()
	garbage = nil
	if turn%1000 != 0 {
		garbage = new([4096]byte)
	}
	garbage[0] = 1
}

func main() {
	rounds, err := strconv.Atoi(os.Args[1])
	require(err == nil, "usage: rounds ROUNDS")
	var done atomic.Bool
	var tasks sync.WaitGroup
	for _, step := range []func(uint64){count, pipeReader(), churn} {
		tasks.Add(1)
		go func(step func(uint64)) {
			defer tasks.Done()
			turn := uint64(1)
			for ; !done.Load(); turn++ {
				step(turn)
			}
			require(turn > 1, "a goroutine never ran")
		}(step)
	}

	for round := 0; round < rounds; round++ {
		require(C.gpu_round(unsafe.Pointer(&buffer[0]), size) == 0, "a CUDA call failed")
	}
	done.Store(true)
	tasks.Wait()
	for at := 0; at < size; at += stride {
		require(buffer[at] == byte(rounds), "lost a kernel's write")
	}
}
