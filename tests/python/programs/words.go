// The word counter of words.c.in, with a goroutine, a timer and the garbage collector at work too.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"time"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	folder := os.Getenv("REPORT")
	if folder == "" {
		folder = "/数据"
	}
	must(os.MkdirAll(folder, 0o777))
	lines := make(chan string)
	go func() {
		text, err := io.ReadAll(os.Stdin)
		must(err)
		time.Sleep(time.Millisecond)
		runtime.GC()
		lines <- fmt.Sprintln("stdin", len(strings.Fields(string(text))))
	}()
	report := <-lines
	for _, name := range os.Args[1:] {
		text, err := os.ReadFile(name)
		if err != nil {
			fmt.Fprintln(os.Stderr, "cannot open", name)
			os.Exit(3)
		}
		report += fmt.Sprintln(name, len(strings.Fields(string(text))))
		must(os.Remove(name))
	}
	must(os.WriteFile("draft", []byte(report), 0o666))
	must(os.Rename("draft", folder+"/words.txt"))
	entries, err := os.ReadDir(folder)
	must(err)
	for _, entry := range entries {
		fmt.Printf("%s: %s\n", os.Args[0], entry.Name())
	}
}
