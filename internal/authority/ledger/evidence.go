package ledger

// MaxScreenshot bounds Evidence.Screenshot.
const MaxScreenshot = 48 << 10

// Evidence is what a driver saw.
type Evidence struct {
	// Screenshot is a JPEG of the moment of a denial.
	Screenshot []byte `json:"screenshot,omitempty"`
}
