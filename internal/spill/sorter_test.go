package spill

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestRecordsComeBackInOrderWhateverTheMemory(t *testing.T) {
	for seed, memory := range []int64{0, 200 << 10, 64 << 20} {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		dir := t.TempDir()
		space := NewSpace(memory, dir)
		sorter := space.NewSorter()
		writers := []*Writer{sorter.NewWriter(), sorter.NewWriter()}
		var want, got []string
		for range 30000 {
			key := fmt.Sprintf("%s%d\x00", strings.Repeat("shared start ", random.IntN(3)), random.IntN(1<<random.IntN(40)))
			value := strings.Repeat(key, random.IntN(3))
			if random.IntN(5000) == 0 {
				value = strings.Repeat(key, 30000)
			}
			if err := writers[random.IntN(2)].Add([]byte(key), []byte(value), []byte("!")); err != nil {
				t.Fatal(err)
			}
			want = append(want, key+value+"!")
		}
		if err := errors.Join(writers[0].Close(), writers[1].Close()); err != nil {
			t.Fatal(err)
		}
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("a killed process would leave %v", left)
		}
		var key, value []byte
		for cursor := sorter.Cursor(); cursor.Next(); key, value = cursor.Key, cursor.Value {
			if string(cursor.Key) < string(key) {
				t.Fatalf("memory %d: %q came after %q", memory, cursor.Key, key)
			}
			if len(got) > 0 && got[len(got)-1] != string(key)+string(value) {
				t.Fatalf("memory %d: record %d did not outlast the next", memory, len(got))
			}
			got = append(got, string(cursor.Key)+string(cursor.Value))
		}
		slices.Sort(want)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("memory %d: %d records came back of %d, or changed", memory, len(got), len(want))
		}
		if sorter.Close(); space.free.Load() != memory {
			t.Errorf("memory %d: %d is free after Close", memory, space.free.Load())
		}
	}
}

func TestAnUnusableFolderNamesTheOption(t *testing.T) {
	w := NewSpace(0, filepath.Join(t.TempDir(), "absent")).NewSorter().NewWriter()
	if err := errors.Join(w.Add([]byte("k")), w.Close()); !errors.Is(err, ErrDisk) {
		t.Errorf("got %v", err)
	}
}
