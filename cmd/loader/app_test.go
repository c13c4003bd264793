package main

import "testing"

func TestTheProgramsCodeCountsTowardsASmallMemory(t *testing.T) {
	for setting, want := range map[int64]int64{64: 64, 96: 64, 128: 70, 192: 150, 360: 360, 512: 512, 4096: 4096} {
		if got := workingMemory(setting << 20); got != want<<20 {
			t.Errorf("%d MB: loads plan with %d MB, want %d", setting, got>>20, want)
		}
	}
}
