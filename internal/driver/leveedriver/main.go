// Leveedriver is the program of package driver. Its argument is the origin's address.
package main

import (
	"log"
	"os"

	"github.com/leveecache/levee/internal/driver"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: leveedriver ORIGIN-ADDRESS")
	}
	if err := driver.Serve(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
