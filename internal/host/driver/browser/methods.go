package browser

import (
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

const node = "nodeId backendNodeId objectId "

// browserMethods may be sent in any session, with the parameters listed.
var browserMethods = map[string]string{
	"Browser.cancelDownload":       "guid browserContextId",
	"Browser.close":                "",
	"Browser.crash":                "",
	"Browser.getVersion":           "",
	"Browser.getWindowBounds":      "windowId",
	"Browser.getWindowForTarget":   "targetId",
	"Browser.grantPermissions":     "permissions origin browserContextId",
	"Browser.resetPermissions":     "browserContextId",
	"Browser.setDownloadBehavior":  "behavior browserContextId downloadPath eventsEnabled",
	"Browser.setWindowBounds":      "windowId bounds",
	"Storage.clearCookies":         "browserContextId",
	"Target.activateTarget":        "targetId",
	"Target.attachToBrowserTarget": "",
	"Target.attachToTarget":        "targetId flatten",
	"Target.closeTarget":           "targetId",
	"Target.createBrowserContext":  "disposeOnDetach",
	"Target.createTarget":          "url left top width height browserContextId newWindow background focus",
	"Target.detachFromTarget":      "sessionId",
	"Target.disposeBrowserContext": "browserContextId",
	"Target.getBrowserContexts":    "",
	"Target.getTargetInfo":         "targetId",
	"Target.getTargets":            "filter",
	"Target.setAutoAttach":         "autoAttach waitForDebuggerOnStart flatten filter",
	"Target.setDiscoverTargets":    "discover filter",
}

// pageMethods may be sent only to a page, a frame or a worker. On the browser, Fetch would come after the relay's own check.
var pageMethods = map[string]string{
	"Accessibility.getFullAXTree": "depth frameId",

	"DOM.describeNode":           node + "depth pierce",
	"DOM.disable":                "",
	"DOM.enable":                 "includeWhitespace",
	"DOM.focus":                  node,
	"DOM.getBoxModel":            node,
	"DOM.getContentQuads":        node,
	"DOM.getDocument":            "depth pierce",
	"DOM.getFrameOwner":          "frameId",
	"DOM.getOuterHTML":           node + "includeShadowDOM",
	"DOM.querySelector":          "nodeId selector",
	"DOM.resolveNode":            "nodeId backendNodeId objectGroup executionContextId",
	"DOM.scrollIntoViewIfNeeded": node + "rect",
	"DOM.setFileInputFiles":      node + "files",

	"Emulation.setDefaultBackgroundColorOverride": "color",
	"Emulation.setDeviceMetricsOverride": "width height deviceScaleFactor mobile scale screenWidth screenHeight positionX positionY " +
		"dontSetVisibleSize screenOrientation viewport scrollbarType screenOrientationLockEmulation viewportMeta textLayoutMode",
	"Emulation.setEmulatedMedia":           "media features",
	"Emulation.setFocusEmulationEnabled":   "enabled",
	"Emulation.setGeolocationOverride":     "latitude longitude accuracy",
	"Emulation.setLocaleOverride":          "locale",
	"Emulation.setScriptExecutionDisabled": "value",
	"Emulation.setTimezoneOverride":        "timezoneId",
	"Emulation.setTouchEmulationEnabled":   "enabled maxTouchPoints",
	"Emulation.setUserAgentOverride":       "userAgent acceptLanguage platform userAgentMetadata",

	"Fetch.continueRequest":  "requestId url method postData headers",
	"Fetch.continueWithAuth": "requestId authChallengeResponse",
	"Fetch.disable":          "",
	"Fetch.enable":           "patterns handleAuthRequests",
	"Fetch.failRequest":      "requestId errorReason",
	"Fetch.fulfillRequest":   "requestId responseCode responseHeaders body responsePhrase",

	"IO.close": "handle",
	"IO.read":  "handle offset size",

	"Input.dispatchDragEvent": "type x y data modifiers",
	// With a native key code, a key would reach the shortcuts of Chromium's own window.
	"Input.dispatchKeyEvent":   "type modifiers timestamp text unmodifiedText code key windowsVirtualKeyCode autoRepeat isKeypad location commands",
	"Input.dispatchMouseEvent": "type x y modifiers timestamp button buttons clickCount force deltaX deltaY pointerType",
	"Input.dispatchTouchEvent": "type touchPoints modifiers timestamp",
	"Input.insertText":         "text",
	"Input.setInterceptDrags":  "enabled",

	"Inspector.enable": "",
	"Log.enable":       "",

	"Network.clearBrowserCache":              "",
	"Network.emulateNetworkConditions":       "offline latency downloadThroughput uploadThroughput",
	"Network.emulateNetworkConditionsByRule": "offline emulateOfflineServiceWorker matchedNetworkConditions blockP2P",
	"Network.enable":                         "maxTotalBufferSize maxResourceBufferSize maxPostDataSize",
	"Network.getRequestPostData":             "requestId",
	"Network.getResponseBody":                "requestId",
	"Network.setBypassServiceWorker":         "bypass",
	"Network.setCacheDisabled":               "cacheDisabled",
	"Network.setExtraHTTPHeaders":            "headers",

	"Page.addScriptToEvaluateOnNewDocument": "source worldName runImmediately",
	"Page.bringToFront":                     "",
	"Page.captureScreenshot":                "format quality clip fromSurface captureBeyondViewport optimizeForSpeed",
	"Page.close":                            "",
	"Page.crash":                            "",
	"Page.createIsolatedWorld":              "frameId worldName grantUniveralAccess",
	"Page.enable":                           "enableFileChooserOpenedEvent",
	"Page.getFrameTree":                     "",
	"Page.getLayoutMetrics":                 "",
	"Page.getNavigationHistory":             "",
	"Page.handleJavaScriptDialog":           "accept promptText",
	"Page.navigate":                         "url referrer frameId referrerPolicy",
	"Page.navigateToHistoryEntry":           "entryId",
	"Page.printToPDF": "landscape displayHeaderFooter printBackground scale paperWidth paperHeight marginTop marginBottom marginLeft marginRight " +
		"pageRanges headerTemplate footerTemplate preferCSSPageSize transferMode generateTaggedPDF generateDocumentOutline",
	"Page.reload": "ignoreCache",
	"Page.removeScriptToEvaluateOnNewDocument": "identifier",
	"Page.screencastFrameAck":                  "sessionId",
	"Page.setFontFamilies":                     "fontFamilies forScripts",
	"Page.setInterceptFileChooserDialog":       "enabled cancel mode",
	"Page.setLifecycleEventsEnabled":           "enabled",
	"Page.startScreencast":                     "format quality maxWidth maxHeight everyNthFrame maxFramesInFlight sendLastFrame",
	"Page.stopScreencast":                      "",

	"Runtime.addBinding":   "name executionContextName",
	"Runtime.awaitPromise": "promiseObjectId returnByValue generatePreview",
	"Runtime.callFunctionOn": "functionDeclaration objectId arguments silent returnByValue generatePreview userGesture awaitPromise " +
		"executionContextId objectGroup",
	"Runtime.disable":                 "",
	"Runtime.enable":                  "",
	"Runtime.evaluate":                "expression objectGroup silent contextId returnByValue generatePreview userGesture awaitPromise timeout",
	"Runtime.getProperties":           "objectId ownProperties accessorPropertiesOnly generatePreview",
	"Runtime.releaseObject":           "objectId",
	"Runtime.runIfWaitingForDebugger": "",

	// The browser sees only the gateway's certificates, and the gateway verifies every site's.
	"Security.setIgnoreCertificateErrors": "ignore",
}

// checkMethod refuses all that is not listed.
func (c command) checkMethod(toBrowser bool) *capability.Denial {
	listed, known := browserMethods[c.method]
	if !known && !toBrowser {
		listed, known = pageMethods[c.method]
	}
	if _, elsewhere := pageMethods[c.method]; !known && elsewhere {
		return refuse("%s is for a page's session", c.method)
	}
	if !known {
		return refuse("the relay does not pass %.80q", c.method)
	}
	for name := range c.params {
		if !slices.Contains(strings.Fields(listed), name) {
			return refuse("the relay does not pass the parameter %.80q of %s", name, c.method)
		}
	}
	return nil
}
