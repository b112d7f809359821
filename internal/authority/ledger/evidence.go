package ledger

// MaxScreenshot bounds Evidence.Screenshot.
const MaxScreenshot = 48 << 10

// Evidence is what a driver saw.
type Evidence struct {
	// Screenshot is a JPEG of the moment of a denial.
	Screenshot []byte  `json:"screenshot,omitempty"`
	Motion     *Motion `json:"motion,omitempty"`
}

// Motion has an arm's figures. A use has only the Seconds that it may take. Those of a stop count from its cause until rest, at the flange.
type Motion struct {
	Seconds   float64 `json:"seconds"`
	Metres    float64 `json:"metres,omitempty"`
	Speed     float64 `json:"speed,omitempty"`      // m/s, at the cause
	PeakForce float64 `json:"peak_force,omitempty"` // N
}
