// Package browsertest drives headless Chromium for tests of pages on loopback.
// A test is skipped where none is installed, as [testenv.Check] decides.
package browsertest

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/leveecache/levee/internal/testenv"
)

// patience bounds each step. It is long because tests share few cores.
const patience = 60 * time.Second

// A Page is the one tab of a browser. Its methods end the test if they fail.
type Page struct {
	tb  testing.TB
	ctx context.Context

	mu     sync.Mutex
	errors []string
}

// Open starts a browser that ends with the test, and loads url at desktop size.
func Open(tb testing.TB, url string) *Page {
	tb.Helper()
	program := testenv.Program(tb, "chromium", "chromium", "chromium-browser", "google-chrome")
	opts := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it will not start otherwise
	)
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), opts...)
	tb.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	tb.Cleanup(closeTab)
	if err := chromedp.Do(ctx); err != nil { // the browser lives as long as the context of its first call
		tb.Fatalf("starting %s: %v", program, err)
	}
	p := &Page{tb: tb, ctx: ctx}
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleError || message.IsException()) {
				p.mu.Lock()
				p.errors = append(p.errors, message.Text)
				p.mu.Unlock()
			}
		}
	}()
	p.Resize(1280, 800)
	p.navigate(url)
	return p
}

func run[T any](p *Page, what string, action chromedp.Action[T]) T {
	p.tb.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		p.tb.Fatalf("%s: %v; the console's errors: %q", what, err, p.Errors())
	}
	return result
}

// navigate loads url.
func (p *Page) navigate(url string) {
	p.tb.Helper()
	run(p, "loading "+url, chromedp.Navigate(url))
}

// Click clicks the first element that a CSS selector finds.
func (p *Page) Click(selector string) {
	p.tb.Helper()
	run(p, "clicking "+selector, chromedp.Click(chromedp.CSS(selector)))
}

// Tap touches the middle of the first element that a CSS selector finds.
func (p *Page) Tap(selector string) {
	p.tb.Helper()
	run(p, "tapping "+selector, chromedp.Tap(chromedp.CSS(selector)))
}

// Eval returns the value of a JavaScript expression, after awaiting it.
func Eval[T any](p *Page, expression string) T {
	p.tb.Helper()
	return run(p, expression, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Wait returns once a JavaScript expression is truthy. It does not use
// chromedp.Poll, whose eval a strict Content-Security-Policy forbids.
func (p *Page) Wait(expression string) {
	p.tb.Helper()
	Eval[bool](p, `(async () => { while (!(`+expression+`)) await new Promise(r => setTimeout(r, 20)); return true })()`)
}

// Resize sets the size of the viewport, and waits for the page to follow.
func (p *Page) Resize(width, height int64) {
	p.tb.Helper()
	run(p, "resizing", chromedp.EmulateViewport(width, height))
	Eval[bool](p, `new Promise(r => requestAnimationFrame(() => requestAnimationFrame(() => r(true))))`)
}

// SetColorScheme makes the browser prefer "light" or "dark".
func (p *Page) SetColorScheme(scheme string) {
	p.tb.Helper()
	run(p, "preferring "+scheme, chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		return err
	}))
}

// Screenshot saves the whole page as name.png in the directory that
// LEVEE_SCREENSHOTS names. Without that variable it does nothing.
func (p *Page) Screenshot(name string) {
	p.tb.Helper()
	if dir := os.Getenv("LEVEE_SCREENSHOTS"); dir != "" {
		png := run(p, "taking a screenshot", chromedp.FullScreenshot(100))
		if err := os.WriteFile(filepath.Join(dir, name+".png"), png, 0o600); err != nil {
			p.tb.Fatal(err)
		}
	}
}

// Errors returns the console's errors so far: uncaught exceptions, failed
// requests, and violations of the Content-Security-Policy.
func (p *Page) Errors() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.errors[:len(p.errors):len(p.errors)]
}
