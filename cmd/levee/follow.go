package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/cmd/levee/internal/rulefile"
	"github.com/leveecache/levee/internal/follow"
	"github.com/leveecache/levee/leveemysql"
	"github.com/leveecache/levee/leveepg"
)

type followCommand struct {
	DB      string `env:"LEVEE_DB_DSN" placeholder:"DSN" help:"The database: postgres://USER:PASSWORD@HOST/DB, mysql://USER:PASSWORD@HOST/DB, or a driver's DSN."`
	Rules   string `placeholder:"FILE" help:"The rules, in YAML."`
	Name    string `default:"levee" help:"The name of the follower, and of its slot and publication. Give each service its own."`
	Setup   bool   `xor:"setup" help:"First run the SQL that the database still needs."`
	Check   bool   `xor:"check" help:"Stop once the rules and the database have been checked, or set up. With a Redis, it also checks the names of the caches."`
	Remove  bool   `xor:"setup,check" help:"Remove what --setup and following have made in the database, and stop."`
	Metrics string `placeholder:"ADDRESS" help:"Serve Prometheus metrics at /metrics on this address, such as 127.0.0.1:9464."`
	redisFlags
}

func (*followCommand) Help() string {
	return `It reads the log of PostgreSQL, MySQL or MariaDB until it is stopped, and invalidates what each commit has changed. Of several that run, one works and the others stand by. If the database needs SQL first, it prints that and fails.

	` + strings.ReplaceAll(rulefile.Example, "\n", "\n\t")
}

// A databaseKind is the functions of leveepg or leveemysql.
type databaseKind struct {
	dsn           *regexp.Regexp
	follow        func(context.Context, *levee.Client, string, []follow.Rule, follow.Options) error
	needed, setUp func(context.Context, string, []follow.Rule, follow.Options) ([]follow.Step, error)
	// remove is nil if following leaves nothing in the database.
	remove func(context.Context, string, follow.Options) ([]follow.Step, error)
}

var databaseKinds = []databaseKind{
	{regexp.MustCompile(`^postgres(ql)?://|^\s*[a-z_]+\s*=`), leveepg.Follow, leveepg.SetupSQL, leveepg.Setup, leveepg.Remove},
	{regexp.MustCompile(`^(mysql|mariadb)://|(^|@)((tcp|unix)\(.*\))?/`), leveemysql.Follow, leveemysql.SetupSQL, leveemysql.Setup, nil},
}

func (cmd *followCommand) kind() (databaseKind, bool) {
	for _, kind := range databaseKinds {
		if kind.dsn.MatchString(cmd.DB) {
			return kind, true
		}
	}
	return databaseKind{}, false
}

func (cmd *followCommand) Validate() error {
	if _, known := cmd.kind(); !known {
		return errors.New("give the database with --db or in LEVEE_DB_DSN, as postgres://USER:PASSWORD@HOST/DB or mysql://USER:PASSWORD@HOST/DB")
	}
	if _, err := follow.NameOf(follow.Options{Name: cmd.Name}); err != nil {
		return err
	}
	switch {
	case cmd.Remove:
		return nil
	case cmd.Rules == "":
		return errors.New("name the file of rules with --rules")
	case cmd.Check && cmd.Redis == "":
		return nil
	}
	return cmd.validate()
}

func (cmd *followCommand) Run(ctx context.Context, c *console) error {
	kind, _ := cmd.kind()
	if cmd.Remove {
		return cmd.remove(ctx, c, kind)
	}
	file, err := rulefile.Read(cmd.Rules)
	if err != nil {
		return err
	}
	run := cmd.follow
	if cmd.Check {
		run = cmd.check
	}
	err = run(ctx, c, kind, file)
	if needed, ok := errors.AsType[*follow.SetupError](err); ok && !cmd.Setup {
		return errors.Join(c.print(script{Needed: statementsOf(needed.Steps)}),
			errors.New("the database is not set up: run the SQL above, or add --setup as a user who may"))
	}
	return file.Explain(err)
}

func (cmd *followCommand) options() follow.Options { return follow.Options{Name: cmd.Name} }

func (cmd *followCommand) remove(ctx context.Context, c *console, kind databaseKind) (err error) {
	var ran []follow.Step
	if kind.remove != nil {
		ran, err = kind.remove(ctx, cmd.DB, cmd.options())
	}
	if err == nil && len(ran) == 0 {
		fmt.Fprintf(c.err, "levee: the database has nothing of the follower %q to remove\n", cmd.Name)
	}
	return errors.Join(c.print(script{Ran: statementsOf(ran)}), err)
}

// setUp prints what it has run, also if the rest has failed.
func (cmd *followCommand) setUp(ctx context.Context, c *console, kind databaseKind, file *rulefile.File) error {
	ran, err := kind.setUp(ctx, cmd.DB, file.Rules, cmd.options())
	return errors.Join(c.print(script{Ran: statementsOf(ran)}), err)
}

func (cmd *followCommand) check(ctx context.Context, c *console, kind databaseKind, file *rulefile.File) error {
	examine := cmd.requireSetUp
	if cmd.Setup {
		examine = cmd.setUp
	}
	if err := examine(ctx, c, kind, file); err != nil {
		return err
	}
	fmt.Fprintln(c.err, "levee: the rules fit the database, and it is set up")
	if cmd.Redis == "" {
		return nil
	}
	unknown, err := cmd.unknownCaches(ctx, file)
	return errors.Join(append(unknown, err)...)
}

func (cmd *followCommand) requireSetUp(ctx context.Context, c *console, kind databaseKind, file *rulefile.File) error {
	steps, err := kind.needed(ctx, cmd.DB, file.Rules, cmd.options())
	if err != nil {
		return err
	}
	if len(steps) > 0 {
		return &follow.SetupError{Steps: steps}
	}
	return c.print(script{})
}

// unknownCaches returns a mistake for each cache that no instance has made.
func (cmd *followCommand) unknownCaches(ctx context.Context, file *rulefile.File) (mistakes []error, _ error) {
	s, err := cmd.target().Open(ctx)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	seen := map[string]bool{}
	for i, rule := range file.Rules {
		if !seen[rule.Cache] {
			if err := requireCache(ctx, s, rule.Cache); err != nil {
				mistakes = append(mistakes, file.Explain(&follow.RuleError{Index: i, Err: err}))
			}
		}
		seen[rule.Cache] = true
	}
	return mistakes, nil
}

func (cmd *followCommand) follow(ctx context.Context, c *console, kind databaseKind, file *rulefile.File) error {
	log := followLogger(c, file)
	unknown, err := cmd.unknownCaches(ctx, file)
	if err != nil {
		return err
	}
	for _, mistake := range unknown { // the rules may be deployed before the service
		log.Warn("levee: a rule may have the wrong cache", "error", mistake)
	}
	watch := newFollowWatch(log)
	if cmd.Metrics != "" {
		stop, err := watch.serveMetrics(cmd.Metrics)
		if err != nil {
			return err
		}
		defer stop()
	}
	if cmd.Setup {
		if err := cmd.setUp(ctx, c, kind, file); err != nil {
			return err
		}
	}

	clientOptions, options := cmd.clientOptions(), cmd.options()
	clientOptions.Logger, options.OnStatus = log, watch.note
	client, err := levee.Open(cmd.Redis, clientOptions)
	if err != nil {
		return err
	}
	err = kind.follow(ctx, client, cmd.DB, file.Rules, options)
	_ = client.Close() // the position is before any write that Redis has not confirmed
	if err == nil {
		log.Info("levee: stopped")
	}
	return err
}

// followLogger names the line of a rule that no longer fits.
func followLogger(c *console, file *rulefile.File) *slog.Logger {
	options := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if err, ok := a.Value.Any().(error); ok {
			a.Value = slog.AnyValue(file.Explain(err))
		}
		return a
	}}
	if c.json {
		return slog.New(slog.NewJSONHandler(c.err, options))
	}
	return slog.New(slog.NewTextHandler(c.err, options))
}

// A script is the SQL that a database needs, or that has been run.
type script struct {
	Needed []statement `json:"needed,omitempty"`
	Ran    []statement `json:"ran,omitempty"`
}

type statement struct {
	Why string `json:"why"`
	SQL string `json:"sql"`
}

func statementsOf(steps []follow.Step) (statements []statement) {
	for _, step := range steps {
		statements = append(statements, statement(step))
	}
	return statements
}

func (s script) String() string {
	var b strings.Builder
	if len(s.Ran) > 0 {
		b.WriteString("-- This has been run:\n")
	}
	for _, each := range append(s.Ran, s.Needed...) {
		fmt.Fprintln(&b, follow.Step(each))
	}
	return b.String()
}
