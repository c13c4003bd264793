package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/web"
)

func serveCommand(a *app) *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Load the tables on their schedules, send notifications, and serve the page and the metrics",
		Long: `Run until SIGTERM or an interrupt, after which running loads have the config's grace to finish.
Any number of replicas may serve one database; they share the work.`,
		Example: `  loader serve
  loader serve --config /etc/loader.yaml --listen 127.0.0.1:9090`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			l.Config.Listen = cmp.Or(listen, l.Config.Listen)
			if _, _, err := net.SplitHostPort(l.Config.Listen); err != nil {
				return fault.Usagef("--listen needs a host and a port, such as 127.0.0.1:8080")
			}
			return a.serve(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "`address` of the page, the probes and the metrics (default: listen: in the config, else 127.0.0.1:8080)")
	return cmd
}

// serve keeps the page up for as long as the service runs, its grace period included.
func (a *app) serve(ctx context.Context) error {
	l := a.loader
	handler, err := web.New(l.Pool, l.Config)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", l.Config.Listen)
	if err != nil {
		return fmt.Errorf("%w: choose another address with --listen", err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, ErrorLog: log.New(l.Log, "", 0)}
	defer server.Close()
	l.Log.Info().Msgf("the page is at http://%s/", listener.Addr())

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	broken := make(chan error, 1)
	go func() {
		broken <- server.Serve(listener)
		stop()
	}()
	err = a.scheduler.Serve(ctx)
	select {
	case pageErr := <-broken:
		return errors.Join(err, pageErr)
	default:
		return err
	}
}
