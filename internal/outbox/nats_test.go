package outbox_test

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"warehouse-loader/internal/localpg"
	"warehouse-loader/internal/outbox"
	"warehouse-loader/internal/pgtest"
)

func TestJetStreamGetsEachNotificationOnce(t *testing.T) {
	t.Parallel()
	program, err := exec.LookPath("nats-server")
	if err != nil {
		// Debian puts it outside an ordinary user's PATH.
		if program, err = exec.LookPath("/usr/sbin/nats-server"); err != nil {
			pgtest.Missing(t, "nats-server")
		}
	}
	port, err := localpg.FreePort(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	w, address := newWorld(t, ""), fmt.Sprintf("nats://me:hush@127.0.0.1:%d", port)
	box := w.notify(fmt.Sprintf("{nats: %q, subject: warehouse.loads}", address)).Outbox
	flushUntil := func(condition string) {
		t.Helper()
		w.Eventually(condition, func() bool {
			box.Flush(t.Context())
			return w.Query("select bool_and("+condition+") from loader.deliveries") == "t"
		})
	}
	w.Load(orders, a)
	flushUntil("last_error like '%no servers available%'")

	server := exec.CommandContext(t.Context(), program, "-js", "-sd", t.TempDir(), "-a", "127.0.0.1", "-p", strconv.Itoa(port), "--user", "me", "--pass", "hush")
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // The test's context has killed it.
	var conn *nats.Conn
	w.Eventually("nats-server is up", func() bool {
		conn, err = nats.Connect(address)
		return err == nil
	})
	defer conn.Close()
	flushUntil("last_error like 'no JetStream stream takes%'")

	js, err := jetstream.New(conn)
	if err != nil {
		t.Fatal(err)
	}
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "loads", Subjects: []string{"warehouse.>"}})
	if err != nil {
		t.Fatal(err)
	}
	w.Load(orders, b)
	flushUntil("state = 'delivered'")
	key := w.Query("select key from loader.deliveries where run_id = 1")
	if outcomes, err := box.Resend(t.Context(), outbox.Selection{Key: key}); err != nil || outcomes[0].State != "delivered" {
		t.Fatalf("%v, %v", outcomes, err)
	}
	info, err := stream.Info(t.Context())
	if err != nil || info.State.Msgs != 2 {
		t.Fatalf("the stream has %+v; %v", info, err)
	}
	message, err := stream.GetMsg(t.Context(), 1)
	if err != nil {
		t.Fatal(err)
	}
	w.Expect("select body from loader.deliveries where key = '"+message.Header.Get(jetstream.MsgIDHeader)+"'", string(message.Data))
	if all := w.Query("table loader.deliveries"); strings.Contains(all, "hush") {
		t.Errorf("the password is in %s", all)
	}
}

func TestAnUnreadableNATSAddressIsNotRepeated(t *testing.T) {
	w := newWorld(t, "")
	box := w.notify(`{nats: "nats://me:hu%sh@127.0.0.1:x", subject: loads}`).Outbox
	w.Load(orders, a)
	box.Flush(t.Context())
	w.Expect(deliveries, "failed|1|the NATS address cannot be read: write it as nats://user:password@host:4222")
}
