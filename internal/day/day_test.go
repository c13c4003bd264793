package day

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func TestStartIsTheFirstInstantOfTheDay(t *testing.T) {
	first, _ := Parse("2017-01-01")
	for _, name := range []string{"UTC", "Europe/Berlin", "America/Sao_Paulo", "America/Havana", "Asia/Beirut", "Atlantic/Azores"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for d := first; d < first+730; d++ {
			start := d.Start(zone)
			if Of(start) != d || Of(start.Add(-time.Second)) != d-1 {
				t.Errorf("%s in %s starts at %s", d, name, start)
			}
		}
	}
}
