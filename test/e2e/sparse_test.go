//go:build linux

package e2e_test

import (
	"os"
	"testing"
)

func needPython(t *testing.T) {
	t.Helper()
	if _, err := os.Stat("/usr/bin/python3"); err != nil {
		t.Skip("its guest's program takes /usr/bin/python3")
	}
}

func TestMemoryWithHolesComesBackWhole(t *testing.T) {
	needPython(t)
	b := defaultBox(t)
	scatter := b.talk("", `python3 -uc '
import mmap, random, sys
size = 32 << 20
maps, written = [mmap.mmap(-1, size, flags=kind) for kind in (mmap.MAP_PRIVATE, mmap.MAP_SHARED)], {}
for _ in sys.stdin:
    for at in random.sample(range(size), 200):
        maps[0][at] = maps[1][at] = written[at] = random.randrange(1, 256)
    print(all(m[at] == value for m in maps for at, value in written.items()))'`)
	for range 3 {
		scatter.send("\n")
		equal(t, scatter.line(), "True")
		b.pause()
		b.resume()
	}
	scatter.send("\n")
	equal(t, scatter.line(), "True")
}
