package silence_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writ-sandbox/writ/internal/control/silence"
)

func TestW10ATimelineAgesMarksAsAWatchOfEachWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lease = 3 * time.Second
		var (
			timeline silence.Timeline
			watch    silence.Watch[int64]
			count    int64
		)
		random, marks := rand.New(rand.NewPCG(1, 2)), make([]int64, 6)
		for range 5000 {
			if random.IntN(2) == 0 {
				count++
				marks[random.IntN(len(marks))] = count
			}
			// Now and then the replica itself stalls.
			time.Sleep(time.Duration(1+random.IntN(900)+random.IntN(101)/100*6000) * time.Millisecond)
			timeline.Look(time.Now(), count)
			oldest := timeline.Before(lease)
			quiet := oldest
			for mark, want := range watch.Look(time.Now(), marks) {
				if got := timeline.Age(mark); got != want || (mark <= quiet) != (want >= lease) {
					t.Fatalf("mark %d is %s old, and those up to %d are quiet; want %s", mark, got, quiet, want)
				}
				oldest = min(oldest, mark)
			}
			timeline.Forget(oldest)
		}
	})
}
