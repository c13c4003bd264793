package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/outbox"
)

func resendCommand(a *app) *cobra.Command {
	var which outbox.Selection
	cmd := &cobra.Command{
		Use:   "resend",
		Short: "Send again the notifications that have failed for good",
		Example: `  loader resend
  loader resend --destination on-call
  loader resend --key 5d41402abc4b2a76b9719d911017c592`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			configured := func(name string) bool {
				return slices.ContainsFunc(l.Config.Notify, func(d config.Destination) bool { return d.Name == name })
			}
			switch {
			case len(l.Config.Notify) == 0:
				return fault.Usagef("nowhere to send to: list destinations under notify in loader.yaml")
			case which.Destination != "" && !configured(which.Destination):
				return fault.Usagef("--destination: the config has none called %s", which.Destination)
			}
			if err := l.Migrate(cmd.Context()); err != nil {
				return err
			}
			outcomes, err := a.scheduler.Outbox.Resend(cmd.Context(), which)
			switch {
			case err != nil:
				return err
			case len(outcomes) == 0 && which.Key != "":
				return fault.Usagef("--key: loader.deliveries has no such key")
			case len(outcomes) == 0:
				a.printf("nothing has failed\n")
			}
			for _, o := range outcomes {
				what := fmt.Sprintf("%s %s %s to %s (key %s)", o.Table, o.Day, o.Event, o.Destination, o.Key)
				switch {
				case !configured(o.Destination):
					a.complain(what+": ", fmt.Errorf("the config has no such destination; to send it to another, give that one name: %q", o.Destination))
				case o.State != "delivered":
					a.complain(what+": ", fmt.Errorf("%s: %s", o.State, cmp.Or(o.LastError, "not tried yet")))
				default:
					a.printf("%s: delivered\n", what)
					continue
				}
				err = exitError(exitFailed)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&which.Key, "key", "", "the notification with this idempotency `key`, even if it was delivered")
	cmd.Flags().StringVar(&which.Destination, "destination", "", "only to the destination of this `name`")
	return cmd
}
