package partition

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"warehouse-loader/internal/db"
)

const (
	// mostBuilders is how many indexes the server is asked to build at once.
	mostBuilders = 4
	// ManyRows are worth more connections.
	ManyRows = 50_000
)

// Builders are the connections that build a large stage's indexes beside the load's own.
type Builders struct {
	conns  []*pgxpool.Conn
	opened sync.WaitGroup
}

// Builders opens them while the rows are copied, if those are many. The load does without any that cannot be had.
func (s *Stage) Builders(ctx context.Context, pool *pgxpool.Pool, many bool) *Builders {
	b := &Builders{}
	if many && len(s.indexes) > 1 {
		b.conns = make([]*pgxpool.Conn, min(len(s.indexes), mostBuilders)-1)
	}
	for i := range b.conns {
		b.opened.Go(func() { b.conns[i] = db.Spare(ctx, pool) })
	}
	return b
}

func (b *Builders) open() []*pgxpool.Conn {
	b.opened.Wait()
	return slices.DeleteFunc(slices.Clone(b.conns), func(conn *pgxpool.Conn) bool { return conn == nil })
}

// Close gives the connections back.
func (b *Builders) Close() {
	for _, conn := range b.open() {
		conn.Release()
	}
}

// Index builds the indexes, and adds all else that the server would otherwise scan or build for while the table is locked.
func (s *Stage) Index(ctx context.Context, conn *pgx.Conn, builders *Builders) error {
	free := make(chan *pgx.Conn, mostBuilders)
	free <- conn
	for _, other := range builders.open() {
		free <- other.Conn()
	}
	sideBySide := len(free) > 1
	builds := s.indexBuilds(sideBySide)
	if !sideBySide {
		return s.finish(ctx, conn, builds)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for _, build := range builds {
		builder := <-free
		group.Go(func() error {
			defer func() { free <- builder }()
			_, err := builder.Exec(groupCtx, asynchronous+apart(s.Table, build+";"))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return s.finish(ctx, conn, nil)
}

func (s *Stage) indexBuilds(sideBySide bool) []string {
	var builds []string
	for _, index := range s.indexes {
		if index.Exclusion {
			continue
		}
		memory := "set local maintenance_work_mem to default;"
		if s.Stamp.Rows >= ManyRows && strings.HasPrefix(index.Body, "USING btree") {
			memory += sortMemory(s.Stamp.Rows, sideBySide)
		}
		builds = append(builds, fmt.Sprintf("%s %s set local default_tablespace = %s; create %s index %s on %s %s",
			when(sideBySide, "set local max_parallel_maintenance_workers = 0;"), memory,
			db.Literal(index.Tablespace), when(index.Unique, "unique"), db.Ident(index.staged), s.SQL(), index.Body))
	}
	return builds
}

// sortMemory lowers maintenance_work_mem: a sort in runs that fit the processor's cache is up to 1.7 times as
// fast as one in memory. It leaves enough to merge the runs in one pass, and the 32 MB that a parallel worker needs.
func sortMemory(rows int64, sideBySide bool) string {
	least := "(current_setting('max_parallel_maintenance_workers')::int8 + 1) * 32 * 1024"
	if sideBySide {
		least = "16 * 1024"
	}
	return "do " + db.Literal(fmt.Sprintf(`begin if current_setting('temp_file_limit') = '-1' then perform set_config('maintenance_work_mem',
		least(pg_size_bytes(current_setting('maintenance_work_mem')) / 1024, greatest(%s, %d))::text, true); end if; end`, least, rows/512)) + ";"
}
