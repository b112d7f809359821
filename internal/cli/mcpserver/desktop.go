package mcpserver

import "context"

const desktopDescription = `Use the sandbox's desktop, which is 1280x800. The actions run in order, up to the first that fails, and the last screenshot is returned. ` +
	`"allow" needs, for example, "desktop launch,screenshot,pointer,keyboard,clipboard xterm": other apps are black, and take no input. ` +
	`Apps stay open between calls, but the clipboard is emptied and keys and buttons are released. To see what an action did, follow it with a wait and a screenshot.`

type desktopArguments struct {
	Actions []map[string]any `json:"actions" jsonschema:"Anthropic's or OpenAI's computer-use actions, such as {\"action\": \"screenshot\"}, {\"action\": \"left_click\", \"coordinate\": [x, y]}, {\"action\": \"type\", \"text\": \"hello\"}, {\"action\": \"key\", \"text\": \"ctrl+s\"}, {\"action\": \"scroll\", \"coordinate\": [x, y], \"scroll_direction\": \"down\", \"scroll_amount\": 3} and {\"action\": \"wait\", \"duration\": 1}. Also {\"action\": \"launch\", \"app\": \"xterm\"}, focus with an app, windows, read_clipboard, and write_clipboard with a text"`
	Declaration
}

func (s *Server) useDesktop(ctx context.Context, step string, in desktopArguments) (result, error) {
	done, err := s.Client.Act(ctx, s.Sandbox.ID, step, in.Actions)
	return result{screenshot: done.Screenshot, Coordinate: done.Coordinate, Text: done.Text, Windows: done.Windows}, err
}
