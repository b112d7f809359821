package timeline

import (
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

const driven = `{"seq":1,"kind":"use","protocol":"browser","method":"navigate","host":"a.test","port":443,"path":"/x"}
{"seq":2,"kind":"use","driver":"browser","protocol":"http","method":"GET","host":"a.test","port":81,"path":"/x","credential":true}
{"kind":"use","protocol":"robot","method":"move","arm":"ur5e","motion":{"seconds":2.5}}
{"kind":"arm.stopped","protocol":"robot","method":"move","arm":"ur5e","code":"revoked","motion":{"seconds":0.35,"metres":0.14,"speed":0.8,"peak_force":3}}
{"kind":"denial","protocol":"robot","method":"publish","arm":"ur5e","path":"/joints","code":"not_granted"}
{"kind":"use","protocol":"desktop","method":"pointer","app":"xedit","tool":"left_click"}
{"seq":4,"kind":"denial","protocol":"desktop","method":"keyboard","app":"xterm","code":"not_granted","reason":"desktop keyboard xterm is not granted","needs":{"type":"desktop","actions":["keyboard"],"apps":["xterm"]},"screenshot":"/9j/SECRET=="}`

func TestDriversAreShownWithoutTheirScreenshots(t *testing.T) {
	var (
		shown   strings.Builder
		denials Denials
	)
	if Follow(display.To(&shown), strings.NewReader(driven), time.UTC) != nil ||
		Read(strings.NewReader(driven), func(e ledger.Entry, _ []byte) error { denials.Add(e); return nil }) != nil {
		t.Fatal("it is not read")
	}
	denials.Print(display.To(&shown))
	for _, want := range []string{
		"did browser navigate a.test/x\n", "used GET a.test:81/x from the browser, with a credential\n",
		"did robot move ur5e, for up to 2.5 s\n", "arm ur5e STOPPED: revoked\n", "from 0.8 m/s, in 0.35 s and 0.14 m, with a peak force of 3 N\n",
		"DENIED robot publish ur5e /joints: not_granted\n", "did desktop pointer xedit, by left_click\n",
		"DENIED desktop keyboard xterm: not granted\n", "saves as 4.jpg\n", "to allow it: --allow 'desktop keyboard xterm'\n", "writ ledger screenshots DIR --last\n",
	} {
		if !strings.Contains(shown.String(), want) || strings.Contains(shown.String(), "SECRE") {
			t.Errorf("%q is not in\n%s", want, &shown)
		}
	}
}
