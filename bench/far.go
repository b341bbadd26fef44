package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/leveecache/levee/internal/proxy"
)

const (
	farDelay  = time.Millisecond
	farSuffix = "/far"
	// relayEnv makes this program a relay to the address that it holds.
	relayEnv = "LEVEE_BENCH_RELAY_TO"
)

// A relay puts a server farDelay away, by holding each of its replies. It is a
// process of its own, so that its work is not counted as a subject's.
type relay struct {
	addr    string
	process *exec.Cmd
	input   io.Closer // the relay ends with it, also if this program is killed
}

func startRelay(to string) (*relay, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	r := &relay{process: exec.Command(program)}
	r.process.Env, r.process.Stderr = append(os.Environ(), relayEnv+"="+to), os.Stderr
	if r.input, err = r.process.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := r.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := r.process.Start(); err != nil {
		return nil, err
	}
	line, err := bufio.NewReader(output).ReadString('\n')
	if r.addr = strings.TrimSpace(line); err != nil {
		r.close()
		return nil, fmt.Errorf("starting a relay: %w", err)
	}
	return r, nil
}

func (r *relay) close() {
	if r != nil {
		r.input.Close()
		_ = r.process.Wait() // it has said on stderr why it failed
	}
}

// relayIfAsked does not return in a process that startRelay has started.
func relayIfAsked() {
	to := os.Getenv(relayEnv)
	if to == "" {
		return
	}
	p, err := proxy.Start(to)
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench: relay:", err)
		os.Exit(1)
	}
	p.SetDelay(farDelay)
	fmt.Println(p.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// nearAndFar returns each row twice, the second time with Redis farDelay away.
func nearAndFar(rows []row) (all []row) {
	for _, r := range rows {
		all = append(all, r)
		r.name, r.title, r.far = r.name+farSuffix, r.title+"; Redis is 1 ms away", true
		r.targets = r.farTargets
		all = append(all, r)
	}
	return all
}
