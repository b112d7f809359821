//go:build clients && linux

package clients_test

import "testing"

func TestPresetPipInstallsAndCannotUpload(t *testing.T) {
	content := pythonPages(t, "https://files.pythonhosted.org")
	index, files := serve(t, "pypi.org", content), serve(t, "files.pythonhosted.org", content)
	pip := step{"pip", []*service{index, files, unreached(t, "upload.pypi.org")}, []string{"--tool", tool(t, "uv")}}
	output := pip.run(t, `python3 -m pip download -q --disable-pip-version-check --dest dist greeting
python3 -m pip install -q --disable-pip-version-check --no-cache-dir --target lib greeting; python3 lib/greeting.py
refused uv publish --token made-up
refused uv publish --token made-up --publish-url https://pypi.org/legacy/`,
		"POST upload.pypi.org/legacy/", "POST pypi.org/legacy/")
	contains(t, output, greeting)
	index.receivedOnly(t, "GET /simple/greeting/", "GET /simple/greeting/")
	files.receivedOnly(t, "GET "+wheelPath, "GET "+wheelPath)
}

func TestPresetPipMovesToAMirror(t *testing.T) {
	content := pythonPages(t, "/python")
	mirror := serve(t, "mirror.test", pages{"/python/simple/greeting/": content["/simple/greeting/"], "/python" + wheelPath: content[wheelPath]})
	output := step{preset: "pip:host=mirror.test", services: []*service{mirror, unreached(t, "pypi.org")}}.run(t,
		`python3 -m pip install -q --disable-pip-version-check --index-url https://mirror.test/python/simple --target lib greeting; python3 lib/greeting.py
refused python3 -m pip download -q --disable-pip-version-check greeting`,
		"GET pypi.org/simple/greeting/")
	contains(t, output, greeting)
	mirror.receivedOnly(t, "GET /python/simple/greeting/", "GET /python"+wheelPath)
}
