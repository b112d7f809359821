package ports

import (
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/writ-sandbox/writ/internal/control/fault"
)

// ByHeader begins the host name under which headers name the sandbox and the port.
const ByHeader = "writ-ports."

var (
	sandboxID = regexp.MustCompile(`^sbx[a-z0-9]{1,54}$`)
	portHost  = regexp.MustCompile(`^([0-9]+)-(sbx[^.:]*)`)
)

// Template is the URL of every port, with * for PORT-SANDBOX.
type Template struct{ url url.URL }

// ParseTemplate reads one such as https://*.ports.example.com.
func ParseTemplate(text string) (Template, error) {
	parsed, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || !strings.HasPrefix(parsed.Host, "*.") ||
		*parsed != (url.URL{Scheme: parsed.Scheme, Host: parsed.Host}) {
		return Template{}, fmt.Errorf("the ports' URL is %q, which is not like https://*.ports.example.com", text)
	}
	return Template{*parsed}, nil
}

// TemplateBeside puts ports below the API's host name or, if that is an address, below localhost.
func TemplateBeside(api string) (Template, error) {
	parsed, err := url.Parse(api)
	if err != nil {
		return Template{}, err
	}
	host := parsed.Hostname()
	if net.ParseIP(host) != nil {
		host = "localhost"
	}
	return ParseTemplate(parsed.Scheme + "://*." + net.JoinHostPort(host, parsed.Port()))
}

// Wildcard is what a certificate must name.
func (t Template) Wildcard() string { return t.url.Hostname() }

// Domain is what follows PORT-SANDBOX in a host name, with any port.
func (t Template) Domain() string { return strings.TrimPrefix(t.url.Host, "*.") }

// TLS reports whether ports are reached over it.
func (t Template) TLS() bool { return t.url.Scheme == "https" }

// URL is where a port is reached.
func (t Template) URL(at Address) string {
	return t.url.Scheme + "://" + strings.Replace(t.url.Host, "*", fmt.Sprint(at.Port, "-", at.Sandbox), 1)
}

// IsHost reports whether a host name is one of the ports', under which the API is never served.
func IsHost(host string) bool {
	host = strings.ToLower(host)
	return portHost.MatchString(host) || strings.HasPrefix(host, ByHeader)
}

// AddressOf reads a request's host name or, under ByHeader, what its headers say.
func AddressOf(host, sandbox, port string) (Address, error) {
	if named := portHost.FindStringSubmatch(strings.ToLower(host)); named != nil {
		port, sandbox = named[1], named[2]
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || !sandboxID.MatchString(sandbox) {
		return Address{}, fault.New(fault.Invalid, "name a port from 1 to 65535 and a sandbox: in the host name as PORT-SANDBOX, or in the headers Writ-Port and Writ-Sandbox")
	}
	return Address{sandbox, int(number)}, nil
}
