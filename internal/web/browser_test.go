package web_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"warehouse-loader/internal/pgtest"
)

func browser(t *testing.T) context.Context {
	path, err := exec.LookPath("chromium")
	if err != nil {
		pgtest.Missing(t, "chromium")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.WSURLReadTimeout(time.Minute))
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}

func TestThePageInChromium(t *testing.T) {
	ctx := browser(t)
	site := httptest.NewServer(handler(week(t)))
	defer site.Close()
	open := func(steps ...chromedp.Action[chromedp.Void]) {
		t.Helper()
		if _, err := chromedp.RunResponse(ctx, steps...); err != nil {
			t.Fatal(err)
		}
	}
	sees := func(expression, want string) {
		t.Helper()
		const all = "var all = s => [...document.querySelectorAll(s)], text = s => all(s).map(e => e.textContent).join();"
		if got, err := chromedp.Run(ctx, chromedp.Evaluate[string](all+"String("+expression+")")); got != want || err != nil {
			t.Errorf("%s is %q, want %q: %v", expression, got, want, err)
		}
	}
	isSound := func() {
		t.Helper()
		sees("document.documentElement.scrollWidth <= innerWidth", "true")
		sees("all('main img, main i, main u, script').length", "0")
		sees("performance.getEntriesByType('resource').every(r => r.name.startsWith(location.origin) && r.responseStatus == 200)", "true")
	}
	for _, width := range []int64{1280, 360} {
		open(chromedp.EmulateViewport(width, 800), chromedp.Navigate(site.URL))
		isSound()
		sees("text('h1')", `public."<i>orders" needs attention`)
		sees("all('.day b').map(b => b.textContent + b.ariaLabel).filter(s => s)", "✓loaded,✓loaded,⊘refused,!late,?missing")
		sees("new Set(all('.day.loaded, .day.refused, .day.late, .day.missing').map(d => getComputedStyle(d).backgroundColor)).size", "4")
		sees("text('.plot title')", fmt.Sprintf("%s: 1 inserted,%s: 2 inserted,%[2]s: 1 updated,%[2]s: 1 deleted", first, first+1))
		open(chromedp.Click(chromedp.CSS(".day.refused")))
		isSound()
		sees("location.pathname + ' ' + text('#rejects code')", "/runs/4 "+markup)
		sees("text('#error').includes('line 2')", "true")
		open(chromedp.Navigate(site.URL + "/runs/3"))
		isSound()
		sees("text('#counts dd')", "1,0,1,1,0,0,0")
		sees("[text('#warnings').includes('<u>more'), text('#phases').includes('publish'), text('#files').includes('input-3.csv')]", "true,true,true")
	}
}
