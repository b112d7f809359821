package layout

// ImageVersion is the format of an image: EROFS as Writ lays it out, with what it adds under Dir.
const ImageVersion = 1

// PartImage is the one part of a blob that holds an image, a layer or a build's files.
const PartImage = "content"

// AttributesFile lists an image's extended attributes, which gVisor cannot read from EROFS. It is JSON of []Attribute.
const AttributesFile = Dir + "/attributes"

// Attribute is one extended attribute of a file.
type Attribute struct {
	Path  []byte `json:"path"`
	Name  string `json:"name"`
	Value []byte `json:"value"`
}

// AttributeRecord starts the name under which a tar header has one.
const AttributeRecord = "SCHILY.xattr."

// Whiteout starts the name of a layer's entry that removes a file.
const Whiteout = ".wh."

// SystemPath is PATH where a template sets none. BinDir comes before either.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// LayerTool is the agent under the name by which it does a build's work on files.
const LayerTool = "writ-layer"
