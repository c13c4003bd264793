package main

import (
	"context"

	"github.com/spf13/cobra"

	"warehouse-loader/loader"
)

// addQueueFlag comes after reload's other flags. A replica loads a day as its own config says, so most do not go with it.
func addQueueFlag(cmd *cobra.Command, queue *bool) {
	cmd.Flags().BoolVar(queue, "queue", false, "leave the days to the replicas of loader serve, behind their scheduled loads")
	for _, other := range []string{"file", "dry-run", "json", "mode", "timezone", "key", "order-by", "day-column"} {
		cmd.MarkFlagsMutuallyExclusive("queue", other)
	}
}

func (a *app) queueJobs(ctx context.Context, jobs []loader.Job) error {
	queued, err := a.scheduler.Enqueue(ctx, jobs)
	switch {
	case err != nil:
		return err
	case queued < len(jobs):
		a.printf("%d queued for loader serve, %d in the queue already\n", queued, len(jobs)-queued)
	default:
		a.printf("%d queued for loader serve\n", queued)
	}
	return nil
}
