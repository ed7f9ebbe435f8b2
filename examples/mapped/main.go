//go:build unix

// Command mapped reads a Native dump from a mapped file, and shows which columns point into it.
//
//	go run ./examples/mapped testdata/sample.native
package main

import (
	"fmt"
	"log"
	"os"
	"syscall"
	"unsafe"

	"github.com/ch-arrow/charrow/native"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: mapped DUMP.native")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	data, err := syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		return err
	}
	defer func() { _ = syscall.Munmap(data) }() // after the last batch is released

	r, err := native.NewBytesReader(data, native.WithZeroCopy())
	if err != nil {
		return err
	}
	defer r.Release()
	if !r.Next() {
		return r.Err()
	}
	for i, values := range r.RecordBatch().Columns() {
		// The last buffer holds the values. Those that Arrow lays out in another way, such as an Enum's, are converted.
		buffers := values.Data().Buffers()
		last := buffers[len(buffers)-1]
		inFile := last != nil && address(last.Bytes())-address(data) < uintptr(len(data))
		fmt.Println(r.Schema().Field(i).Name, "is in the file:", inFile)
	}
	return nil
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }
