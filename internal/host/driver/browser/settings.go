package browser

import (
	"encoding/pem"
	"strings"
)

// programs are tried in order. Debian's own launcher needs files that base leaves out.
var programs = strings.Join([]string{
	"$WRIT_CHROMIUM", "/usr/lib/chromium/chromium", "/opt/google/chrome/chrome", "chromium", "chromium-browser",
}, ":")

const (
	// transfers has what is on its way to or from the sandbox.
	transfers = "/tmp/transfers"
	fontsFile = "/etc/writ-fonts.conf"
)

// Arguments are Chromium's, but for the way that it is debugged. The annex stands in for its own sandbox, which needs user namespaces.
var Arguments = []string{
	"--headless", "--no-sandbox", "--no-startup-window", "--no-first-run", "--no-default-browser-check", "--user-data-dir=/tmp/profile",
	"--window-size=1280,800", "--disable-gpu", "--hide-scrollbars", "--mute-audio", "--force-color-profile=srgb", "--password-store=basic",
	// A page that has been left must be gone.
	"--disable-back-forward-cache",
	// Chromium's own requests would fill the ledger with denials.
	"--disable-background-networking", "--disable-component-update", "--disable-breakpad", "--disable-sync", "--disable-field-trial-config",
	"--disable-default-apps", "--disable-extensions", "--disable-component-extensions-with-background-pages", "--disable-domain-reliability",
	// Two have no switch, and are sent to a name that the browser does not look up.
	"--gaia-url=https://nowhere.invalid", "--component-updater=url-source=https://nowhere.invalid", "--host-resolver-rules=MAP nowhere.invalid ~NOTFOUND",
	// Clients expect these of an automated browser.
	"--disable-background-timer-throttling", "--disable-backgrounding-occluded-windows", "--disable-renderer-backgrounding",
	"--disable-hang-monitor", "--disable-popup-blocking", "--disable-prompt-on-repost", "--allow-pre-commit-input",
	"--enable-features=CDPScreenshotNewSurface,SkipListAccountsWithoutGaiaCookies",
	"--disable-features=" + strings.Join([]string{
		"AimEnabled", "AutofillServerCommunication", "HttpsFirstBalancedModeAutoEnable", "HttpsUpgrades", "LensOverlay", "MediaRouter",
		"NetworkTimeServiceQuerying", "OptimizationHints", "PreconnectToSearch", "Translate",
		"AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "PaintHolding",
		// The gateway's addresses look local.
		"LocalNetworkAccessChecks",
		// Each is a process for a part of a window that nobody sees.
		"InitialWebUI", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "WebUIOmniboxPopup", "WebUIReloadButton",
	}, ","),
}

// Environment is what Chromium needs besides the template's.
var Environment = map[string]string{"FONTCONFIG_FILE": fontsFile}

// fonts stands in for the configuration that base leaves out, and adds nothing to an image's.
const fonts = `<?xml version="1.0"?>
<fontconfig>
  <include ignore_missing="yes">/etc/fonts/fonts.conf</include>
  <dir>/usr/share/fonts</dir>
  <dir>/usr/local/share/fonts</dir>
  <cachedir>/tmp/fontconfig</cachedir>
  <include ignore_missing="yes">/usr/share/fontconfig/conf.avail/30-metric-aliases.conf</include>
  <include ignore_missing="yes">/usr/share/fontconfig/conf.avail/45-latin.conf</include>
  <include ignore_missing="yes">/usr/share/fontconfig/conf.avail/49-sansserif.conf</include>
  <include ignore_missing="yes">/usr/share/fontconfig/conf.avail/60-latin.conf</include>
</fontconfig>
`

// Files are what Chromium reads from /etc, by path: its fonts, and a policy that has it trust the gateway's root.
func Files(rootPEM []byte) map[string][]byte {
	var roots [][]byte
	for block, rest := pem.Decode(rootPEM); block != nil; block, rest = pem.Decode(rest) {
		roots = append(roots, block.Bytes)
	}
	const never = 2
	policy := object{
		"CACertificates": roots, "URLBlocklist": []string{"file://*"}, "NetworkPredictionOptions": never, "DefaultClipboardSetting": never,
		"DnsOverHttpsMode": "off", "WebRtcIPHandling": "disable_non_proxied_udp", "BrowserSignin": 0, "SafeBrowsingProtectionLevel": 0,
	}
	for _, feature := range []string{
		"AlternateErrorPagesEnabled", "AutofillAddressEnabled", "AutofillCreditCardEnabled", "BrowserNetworkTimeQueriesEnabled",
		"ComponentUpdatesEnabled", "DefaultSearchProviderEnabled", "MetricsReportingEnabled", "PasswordManagerEnabled", "QuicAllowed",
		"SearchSuggestEnabled", "SpellcheckEnabled", "TranslateEnabled",
	} {
		policy[feature] = false
	}
	files := map[string][]byte{fontsFile: []byte(fonts)}
	for _, brand := range []string{"/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing"} {
		files[brand+"/policies/managed/writ.json"] = encode(policy)
	}
	return files
}
