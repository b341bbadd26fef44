package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/leveecache/levee/cmd/levee/internal/server"
)

type cachesCommand struct{ redisFlags }

func (*cachesCommand) Help() string {
	return `It prints one name a line. Redis knows a cache once an instance has made it with levee.New. The command scans every key, a page at a time, and changes nothing.`
}

func (cmd *cachesCommand) Validate() error { return cmd.validate() }

type cacheNames struct {
	Caches []string `json:"caches"`
}

func (n cacheNames) String() string {
	var b strings.Builder
	for _, name := range n.Caches {
		if quoted := strconv.Quote(name); quoted != `"`+name+`"` {
			name = quoted // it could steer a terminal, or pass for two names
		}
		b.WriteString(name + "\n")
	}
	return b.String()
}

func (cmd *cachesCommand) Run(ctx context.Context, c *console) error {
	s, err := cmd.target().Open(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	caches, err := s.Caches(ctx)
	if err != nil {
		return fmt.Errorf("listing the caches: %w", err)
	}
	if len(caches) == 0 {
		fmt.Fprintf(c.err, "levee: warning: this Redis knows no cache under the prefix %q; check --prefix and the URL\n", s.Prefix)
	}
	return c.print(cacheNames{append([]string{}, caches...)})
}

// requireCache catches a slip that would otherwise look like success.
func requireCache(ctx context.Context, s *server.Server, cache string) error {
	if known, err := s.Knows(ctx, cache); known || err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	caches, err := s.Caches(ctx)
	others := fmt.Sprintf("it knows %q", caches)
	switch {
	case err != nil:
		others = `"levee caches" lists those that it knows`
	case len(caches) == 0:
		others = "it knows no other either, so check --prefix and the URL"
	}
	return fmt.Errorf("this Redis knows no cache %q under the prefix %q; %s", cache, s.Prefix, others)
}
