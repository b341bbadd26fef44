// Levee shows what the levee library does, and lets an operator look at and
// fix the caches that it keeps in Redis. Run "levee --help" for the commands.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"golang.org/x/term"
)

// The exit codes.
const (
	exitOK          = 0
	exitFailure     = 1
	exitUsage       = 2
	exitNotCached   = 3
	exitInterrupted = 130
)

const description = `levee keeps a database standing behind Redis. Start with "levee demo".

Exit codes: 0 success, 1 failure, 2 wrong usage, 3 inspect found no usable value, 130 interrupted.`

type commands struct {
	JSON bool `help:"Print JSON, for scripts."`

	Demo       demoCommand       `cmd:"" help:"Put levee and an unprotected cache through the same incidents."`
	Caches     cachesCommand     `cmd:"" help:"List the caches that a Redis knows."`
	Inspect    inspectCommand    `cmd:"" help:"Show the state, age, lease and size of one entry."`
	Invalidate invalidateCommand `cmd:"" help:"Invalidate keys, tags or a whole cache, in every instance."`
	Follow     followCommand     `cmd:"" help:"Invalidate from the log of PostgreSQL, MySQL or MariaDB, whoever writes."`
	Doctor     doctorCommand     `cmd:"" help:"Check that a Redis is fit for levee, and say how to fix it."`
	Version    versionCommand    `cmd:"" help:"Print the version."`
}

// A console is where a command reads and writes.
type console struct {
	in       io.Reader
	out, err io.Writer
	json     bool
}

// print writes a command's result, as text or as JSON.
func (c *console) print(result fmt.Stringer) error {
	if !c.json {
		_, err := io.WriteString(c.out, result.String())
		return err
	}
	encoder := json.NewEncoder(c.out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// An exitCode ends a command that has printed all that there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// A usageError is a mistake on the command line that only shows once it runs.
type usageError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second signal does not wait for the clean-up
	// Else "levee demo | head" would die at a write, and leave its table behind.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(run(ctx, os.Args[1:], &console{in: os.Stdin, out: os.Stdout, err: os.Stderr}))
}

func run(ctx context.Context, args []string, c *console) int {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	var (
		cli    commands
		helped bool
	)
	command, err := kong.Must(&cli,
		kong.Name("levee"), kong.Description(description), kong.Vars{"incidents": incidentNames()},
		kong.Writers(c.out, c.err), kong.Exit(func(int) { helped = true }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 100}),
		kong.BindTo(ctx, (*context.Context)(nil)), kong.Bind(c),
	).Parse(args)
	switch {
	case helped:
		return exitOK
	case err != nil:
		err = usageError{err}
	default:
		c.json = cli.JSON
		err = command.Run()
	}
	return c.conclude(ctx, err, args)
}

func (c *console) conclude(ctx context.Context, err error, args []string) int {
	if err == nil {
		return exitOK
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	fmt.Fprintln(c.err, "levee:", hideSecrets(strings.TrimPrefix(err.Error(), "levee: "), args))
	if _, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintln(c.err, `Add --help to see how it is used.`)
		return exitUsage
	}
	if ctx.Err() != nil {
		return exitInterrupted
	}
	return exitFailure
}

// secret matches the part of an argument that may hold a password.
var secret = regexp.MustCompile(`(?is):.*@.*|password=.*`)

// hideSecrets fixes the errors that quote a misplaced address.
func hideSecrets(message string, args []string) string {
	for _, arg := range args {
		if part := secret.FindString(arg); part != "" {
			quoted := strconv.Quote(part)
			message = strings.NewReplacer(part, "...", quoted[1:len(quoted)-1], "...").Replace(message)
		}
	}
	return message
}
