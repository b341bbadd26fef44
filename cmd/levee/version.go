package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

type versionCommand struct{}

type version struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (v version) String() string {
	return fmt.Sprintf("levee %s, built with %s for %s\n", v.Version, v.Go, v.Platform)
}

func (versionCommand) Run(c *console) error {
	v := version{Version: "(devel)", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if build, ok := debug.ReadBuildInfo(); ok {
		v.Version = cmp.Or(build.Main.Version, v.Version)
	}
	return c.print(v)
}
