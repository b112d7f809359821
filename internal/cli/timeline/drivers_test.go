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
{"seq":3,"kind":"use","protocol":"robot","method":"stop","arm":"ur5e","reason":"revoked"}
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
		"did browser navigate a.test/x\n", "used GET a.test:81/x from the browser, with a credential\n", "did robot stop ur5e: revoked\n",
		"DENIED desktop keyboard xterm: not granted\n", "saves as 4.jpg\n", "to allow it: --allow 'desktop keyboard xterm'\n", "writ ledger screenshots DIR --last\n",
	} {
		if !strings.Contains(shown.String(), want) || strings.Contains(shown.String(), "SECRE") {
			t.Errorf("%q is not in\n%s", want, &shown)
		}
	}
}
