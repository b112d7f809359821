package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Template is what sandboxes can start from, as NAME or NAME:TAG.
type Template struct {
	Name      string    `json:"name"`
	Tag       string    `json:"tag"`
	Build     string    `json:"build,omitempty"`
	Digest    string    `json:"digest,omitempty" doc:"Of its flattened image. Absent if it is built on base"`
	Size      int64     `json:"size,omitempty"`
	User      string    `json:"user,omitempty"`
	Workdir   string    `json:"workdir,omitempty"`
	Warm      bool      `json:"warm" doc:"It has a start command, whose memory is kept"`
	Limits    Limits    `json:"limits,omitzero"`
	Labels    []string  `json:"labels,omitempty" doc:"What a run gets by using it"`
	CreatedAt time.Time `json:"created_at,omitzero"`
}

// Recipe says how to build a template, from one of Image, Archive and Template.
type Recipe struct {
	Version   int           `json:"version" doc:"1"`
	Image     string        `json:"image,omitempty" doc:"A registry's"`
	Archive   string        `json:"archive,omitempty" doc:"An upload of docker save's archive, or of an OCI layout"`
	Template  string        `json:"template,omitempty"`
	Registry  RegistryLogin `json:"registry,omitzero"`
	Policy    string        `json:"policy,omitempty" doc:"Steps run on its standing"`
	Limits    Limits        `json:"limits,omitzero"`
	User      string        `json:"user,omitempty"`
	Substrate string        `json:"substrate,omitempty" enum:"gvisor,firecracker" doc:"The only one that its sandboxes run under"`
	Shell     string        `json:"shell,omitempty"`
	Steps     []BuildStep   `json:"steps,omitempty"`
	Start     string        `json:"start,omitempty" doc:"Is running in each new sandbox"`
	Ready     string        `json:"ready,omitempty" doc:"Succeeds once start has done its work"`
	Force     bool          `json:"force,omitempty" doc:"Use nothing that is cached"`
}

// RegistryLogin is used for one pull, and not kept.
type RegistryLogin struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

// BuildStep has one of Run, Copy, Env and Workdir, or else User alone.
type BuildStep struct {
	Run     string            `json:"run,omitempty"`
	Copy    string            `json:"copy,omitempty" doc:"A path in the upload that files names"`
	To      string            `json:"to,omitempty"`
	Files   string            `json:"files,omitempty"`
	Mode    string            `json:"mode,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Workdir string            `json:"workdir,omitempty"`
	User    string            `json:"user,omitempty"`
	Force   bool              `json:"force,omitempty" doc:"Use nothing that is cached from here on"`
}

// Build is the making of a template.
type Build struct {
	ID      string   `json:"id"`
	Name    string   `json:"name"`
	Tags    []string `json:"tags"`
	State   string   `json:"state" enum:"waiting,building,ready,failed"`
	Run     string   `json:"run,omitempty" doc:"Has the ledger of its sandboxes"`
	Failure string   `json:"failure,omitempty"`
}

// BuildEvent is a line of a build's log or, last of all, the build at its end.
type BuildEvent struct {
	Time  time.Time `json:"time,omitzero"`
	Line  string    `json:"line,omitempty"`
	Ended *Build    `json:"ended,omitempty"`
}

// Upload names a tar archive for recipes.
type Upload struct {
	ID string `json:"id"`
}

// UploadBuildFiles stores a tar archive, which may be compressed, for a recipe's Archive or a step's Files.
func (c *Client) UploadBuildFiles(ctx context.Context, archive io.Reader) (Upload, error) {
	return call[Upload](ctx, c, at(http.MethodPost, "/v1/uploads").with(archive))
}

// StartBuild returns once a build of NAME or NAME:TAG has begun.
func (c *Client) StartBuild(ctx context.Context, name string, r Recipe) (Build, error) {
	return call[Build](ctx, c, at(http.MethodPost, "/v1/templates/%s/builds", name).with(r))
}

// Build returns a build's state.
func (c *Client) Build(ctx context.Context, id string) (Build, error) {
	return call[Build](ctx, c, at(http.MethodGet, "/v1/builds/%s", id))
}

// BuildLog follows a build's log, after some lines, to its end. Closing the stream leaves the build running.
func (c *Client) BuildLog(ctx context.Context, id string, offset int64) (*Stream[BuildEvent], error) {
	return openStream[BuildEvent](ctx, c, at(http.MethodGet, "/v1/builds/%s/log", id).where(query("offset", fmt.Sprint(offset))))
}

// AwaitBuild passes on a build's log, and returns the build at its end. One that has failed is an error too.
func (c *Client) AwaitBuild(ctx context.Context, id string, each func(line string)) (Build, error) {
	events, err := c.BuildLog(ctx, id, 0)
	if err != nil {
		return Build{}, err
	}
	defer events.Close()
	for {
		switch event, err := events.Next(); {
		case err != nil:
			return Build{}, fmt.Errorf("follow build %s: %w", id, err)
		case event.Ended == nil:
			each(event.Line)
		case event.Ended.Failure != "":
			return *event.Ended, fmt.Errorf("the build failed: %s", event.Ended.Failure)
		default:
			return *event.Ended, nil
		}
	}
}

// Templates lists the tenant's templates, one item for each tag.
func (c *Client) Templates(ctx context.Context) (List[Template], error) {
	return call[List[Template]](ctx, c, at(http.MethodGet, "/v1/templates"))
}

// Template describes NAME or NAME:TAG.
func (c *Client) Template(ctx context.Context, name string) (Template, error) {
	return call[Template](ctx, c, at(http.MethodGet, "/v1/templates/%s", name))
}

// DeleteTemplate removes NAME:TAG, or every tag of NAME. Its sandboxes go on.
func (c *Client) DeleteTemplate(ctx context.Context, name string) error {
	return c.do(ctx, at(http.MethodDelete, "/v1/templates/%s", name))
}
