package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/cmd/levee/internal/keyfile"
)

const invalidateBatch = 1000

type invalidateCommand struct {
	Cache string   `arg:"" help:"The name that the service gives to levee.New."`
	Keys  []string `arg:"" optional:"" name:"key" sep:"none" help:"Keys, as text. With no keys, tags or --all, they are read from standard input."`
	Tags  []string `name:"tag" sep:"none" placeholder:"TAG" help:"Invalidate every value with this tag. May be repeated."`
	All   bool     `help:"Invalidate the whole cache."`
	Soft  bool     `help:"Only mark the keys stale, so that the refresh modes and StaleIfError may still serve them."`
	Exact bool     `help:"Take each key exactly as it is, even if it looks like a quoted cell, several columns or a Redis key."`
	redisFlags
}

func (*invalidateCommand) Help() string {
	return `It succeeds only once Redis has confirmed every write, and says how many of the keys had an entry. It is safe to run again.

	levee invalidate product 42 43
	levee invalidate product < keys.txt
	levee invalidate product --tag category:7
	levee invalidate product --all`
}

func (cmd *invalidateCommand) Validate() error {
	switch {
	case cmd.All && len(cmd.Keys)+len(cmd.Tags) > 0:
		return errors.New("--all takes no keys or tags")
	case cmd.Soft && (cmd.All || len(cmd.Tags) > 0):
		return errors.New("--soft is for keys, not for --tag or --all")
	case slices.Contains(cmd.Keys, "-"):
		return errors.New(`to read keys from standard input, give no keys, not "-"`)
	}
	return cmd.validate()
}

// invalidated is what Redis has confirmed.
type invalidated struct {
	Cache string `json:"cache"`
	Keys  int    `json:"keys"`
	// Cached is how many of the keys had an entry in Redis.
	Cached int  `json:"cached"`
	Tags   int  `json:"tags"`
	All    bool `json:"all"`
	Soft   bool `json:"soft"`
}

func (r invalidated) String() string {
	keys, tags := english.Plural(r.Keys, "key", ""), english.Plural(r.Tags, "tag", "")
	what, cached := keys, ""
	if r.Keys > 0 {
		cached = fmt.Sprintf(" %s of the keys had an entry.", humanize.Comma(int64(r.Cached)))
	}
	switch {
	case r.Soft:
		return fmt.Sprintf("Marked %s of %q stale.%s\n", keys, r.Cache, cached)
	case r.All:
		what = "all"
	case r.Tags > 0 && r.Keys > 0:
		what = keys + " and " + tags
	case r.Tags > 0:
		what = tags
	}
	return fmt.Sprintf("Invalidated %s of %q.%s\n", what, r.Cache, cached)
}

func (cmd *invalidateCommand) Run(ctx context.Context, c *console) error {
	fromInput := !cmd.All && len(cmd.Keys)+len(cmd.Tags) == 0
	if fromInput && isTerminal(c.in) {
		return usageError{errors.New("name the keys, pipe them in, or use --tag or --all")}
	}
	s, err := cmd.target().Open(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := requireCache(ctx, s, cmd.Cache); err != nil {
		return err
	}

	client, err := levee.Open(cmd.Redis, cmd.clientOptions())
	if err != nil {
		return err
	}
	defer client.Close()
	cache, err := levee.NewInvalidator[string](client, cmd.Cache)
	if err != nil {
		return err
	}

	done := invalidated{Cache: cmd.Cache, Tags: len(cmd.Tags), All: cmd.All, Soft: cmd.Soft}
	list := newKeyList(s, cmd.Cache, cmd.Exact)
	write := func(lines []keyfile.Line) error {
		invalidate := cache.Invalidate
		if cmd.Soft {
			invalidate = cache.MarkStale
		}
		keys, cached, err := list.read(ctx, lines)
		if err == nil {
			err = invalidate(ctx, keys...)
		}
		if err != nil {
			return err
		}
		done.Keys, done.Cached = done.Keys+len(lines), done.Cached+cached
		return list.mistake()
	}
	switch {
	case cmd.All:
		err = cache.Clear(ctx)
	case fromInput:
		err = inBatches(ctx, c.in, write)
	default:
		args := make([]keyfile.Line, len(cmd.Keys))
		for i, key := range cmd.Keys {
			args[i].Key = key
		}
		err = errors.Join(write(args), cache.InvalidateTags(ctx, cmd.Tags...))
	}
	if errors.Is(err, levee.ErrUnconfirmed) {
		// The library promises a replay, which a process that exits cannot keep.
		err = errors.New(`the write was not confirmed by Redis, so old values may still be served; run the command again, or try "levee doctor"`)
	}
	if err != nil {
		return fmt.Errorf("stopped after %s: %w", english.Plural(done.Keys, "confirmed key", ""), err)
	}
	if fromInput && done.Keys == 0 {
		fmt.Fprintln(c.err, "levee: warning: standard input held no keys")
	}
	if doubt := list.doubt(); doubt != nil && done.Cached == 0 {
		fmt.Fprintln(c.err, "levee: warning:", doubt)
	}
	return c.print(done)
}

// inBatches writes the keys that r holds, up to the first line that is not one.
func inBatches(ctx context.Context, r io.Reader, write func([]keyfile.Line) error) error {
	var batch []keyfile.Line
	for line, err := range keyfile.Lines(interruptible(ctx, r)) {
		if err != nil {
			return errors.Join(write(batch), fmt.Errorf("standard input: %w", err))
		}
		if batch = append(batch, line); len(batch) == invalidateBatch {
			if err := write(batch); err != nil {
				return err
			}
			batch = batch[:0]
		}
	}
	return write(batch)
}

// interruptible returns a reader that fails once ctx ends, even while r is silent.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}
