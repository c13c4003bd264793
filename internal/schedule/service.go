package schedule

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"warehouse-loader/internal/db"
)

// service is one replica.
type service struct {
	*Scheduler
	client *river.Client[pgx.Tx]
	// number is in the replica's name in the queue, and in the lock that shows it to be alive.
	number int32
	// slots keep the two queues' loads within one memory budget, and looking bounds the looks.
	slots, looking chan struct{}
	// working has the ids of the jobs in hand.
	working sync.Map
	// loaded says that a load has ended since memory was last given back.
	loaded atomic.Bool
	// ready is closed once the schemas are set up, and stopping once no load may begin.
	ready    chan struct{}
	stopping <-chan struct{}
}

// Serve keeps the tables loaded and the outbox empty until ctx ends, through any outage of
// the database. Loads that are running then have a grace period.
func (s *Scheduler) Serve(ctx context.Context) error {
	units, err := s.units()
	for _, u := range units {
		err = errors.Join(err, u.check())
	}
	if err != nil {
		return err
	}
	work, done := s.graceful(ctx)
	defer done()
	ctx, stop := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stop()
	replica, err := s.newService(units, ctx.Done())
	if err != nil {
		return err
	}
	for _, u := range units {
		watchers.Go(func() { newWatcher(replica, u).run(ctx) })
	}
	if started, err := replica.start(ctx, work); !started {
		return err
	}
	s.Log.Info().Int("tables", len(s.Config.Tables)).Int("workers", s.Parallelism()).Msg("serving")
	defer s.deliver(work)()
	// The sign of life has to outlast the loads.
	alive, die := context.WithCancel(context.WithoutCancel(ctx))
	defer die()
	watchers.Go(func() { replica.standBy(alive) })
	watchers.Go(func() { replica.repeat(ctx, 15*time.Second, "clear up after dead runs", s.tidy) })
	watchers.Go(func() { replica.shrink(ctx) })
	watchers.Go(func() { replica.repeat(ctx, time.Minute, "apply retain", s.retainer(units)) })
	watchers.Go(func() { replica.repeat(ctx, time.Hour, "prune the run log", s.prune) })

	<-ctx.Done()
	const toAbandon = 15 * time.Second
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.Config.Grace+toAbandon)
	defer cancel()
	if err := replica.client.Stop(patience); err != nil {
		s.Log.Warn().Msg("the queue has not heard of the last jobs' ends; the next replica will take them over")
	}
	return nil
}

func (s *Scheduler) newService(units []unit, stopping <-chan struct{}) (replica *service, err error) {
	slots := s.Parallelism()
	replica = &service{
		Scheduler: s, number: 1 + rand.Int32N(math.MaxInt32), stopping: stopping, ready: make(chan struct{}),
		slots: make(chan struct{}, slots), looking: make(chan struct{}, lookers),
	}
	workers := river.NewWorkers()
	for _, u := range units {
		river.AddWorkerArgs(workers, task{Unit: u.String()}, &worker{service: replica, unit: u})
	}
	replica.client, err = river.NewClient(riverpgxv5.New(s.Pool), &river.Config{
		ID: fmt.Sprint("loader-", replica.number), Schema: queueSchema, Logger: s.queueLogger(),
		Workers: workers, FetchOnlyKnownKinds: true,
		// River's listener is steered by cancelled contexts, each of which takes this pool's connections two seconds.
		PollOnly: true, FetchPollInterval: 500 * time.Millisecond, FetchCooldown: 10 * time.Millisecond,
		Queues: map[string]river.QueueConfig{dueQueue: {MaxWorkers: slots}, backfillQueue: {MaxWorkers: max(1, slots-1)}},
		// A load takes as long as it takes. River would judge it by its age; standBy goes by its replica's lock.
		JobTimeout: -1, RescueStuckJobsAfter: 100 * 365 * 24 * time.Hour,
		// REINDEX CONCURRENTLY would wait for the warehouse's longest query.
		ReindexerSchedule: river.NeverSchedule(),
	})
	return replica, err
}

// start waits for the database, sets up the schemas and begins to fetch jobs, which run under work.
func (s *service) start(ctx, work context.Context) (started bool, err error) {
	for pause := time.Second; ; pause = min(2*pause, 5*time.Second) {
		err := s.migrateQueue(ctx)
		if err == nil {
			err = s.client.Start(work)
		}
		switch {
		case err == nil:
			close(s.ready)
			return true, nil
		case ctx.Err() != nil:
			return false, nil
		case !db.Transient(err):
			return false, err
		}
		s.Log.Warn().Err(err).Msg("waiting for the database")
		_ = db.Pause(ctx, pause)
	}
}

// repeat does a chore now and then. The watchers tell of a database that is down.
func (s *service) repeat(ctx context.Context, every time.Duration, chore string, do func(context.Context) error) {
	for {
		pause := every
		if err := do(ctx); db.Disconnected(err) {
			pause = min(every, rescueEvery)
		} else if err != nil && ctx.Err() == nil {
			s.Log.Error().Err(err).Msg("could not " + chore)
		}
		if db.Pause(ctx, pause) != nil {
			return
		}
	}
}

// shrink gives the memory of loads back once they are over, which the runtime alone would take many minutes to do.
func (s *service) shrink(ctx context.Context) {
	for db.Pause(ctx, 5*time.Second) == nil {
		if len(s.slots) == 0 && s.loaded.Swap(false) {
			runtime.GC() // It takes two collections to empty a sync.Pool.
			debug.FreeOSMemory()
		}
	}
}
