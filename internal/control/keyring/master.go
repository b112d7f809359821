package keyring

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/writ-sandbox/writ/internal/wire/durable"
)

// sealVersion is the master key file's version, and the first byte of what it seals.
const sealVersion = 1

const keySize = 32

// Master seals secrets and private keys. It is kept outside the database, so that a copy of that alone gives nothing away.
type Master struct {
	aead cipher.AEAD
	// These make the first published keys. Databases that share a master key, as those of writ run do, thus share them too.
	ledgerSeed, tokenSeed [keySize]byte
}

type masterFile struct {
	Version int    `json:"version"`
	Key     []byte `json:"key"`
}

// OpenMaster reads the master key, which it makes if there is none.
func OpenMaster(path string) (Master, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		secret := randomSeed()
		data, err := json.Marshal(masterFile{sealVersion, secret[:]})
		if err = cmp.Or(err, durable.Create(path, data)); err != nil && !errors.Is(err, fs.ErrExist) {
			return Master{}, err
		}
	}
	return ReadMaster(path)
}

// ReplaceMaster makes a new master key, has reseal move everything to it, and returns where it has kept the old one.
// If it is interrupted, it is run again: the new key waits beside the old.
func ReplaceMaster(path string, reseal func(from, to Master) error) (kept string, err error) {
	waiting, kept := path+".new", path+".until-"+time.Now().UTC().Format("20060102T150405.000")
	from, err := ReadMaster(path)
	if err != nil {
		return "", err
	}
	to, err := OpenMaster(waiting)
	if err == nil {
		err = reseal(from, to)
	}
	if err == nil {
		err = os.Link(path, kept)
	}
	if err == nil {
		err = os.Rename(waiting, path)
	}
	return kept, cmp.Or(err, durable.SyncDirectory(filepath.Dir(path)))
}

// ReadMaster reads a master key that is there.
func ReadMaster(path string) (Master, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Master{}, err
	}
	var file masterFile
	if json.Unmarshal(data, &file) != nil || file.Version != sealVersion || len(file.Key) != keySize {
		return Master{}, fmt.Errorf("%s is not a master key of version %d", path, sealVersion)
	}
	derived, err := hkdf.Key(sha256.New, file.Key, nil, "writ master key 1", 3*keySize)
	if err != nil {
		return Master{}, err
	}
	block, err := aes.NewCipher(derived[:keySize])
	if err != nil {
		return Master{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return Master{aead, [keySize]byte(derived[keySize:]), [keySize]byte(derived[2*keySize:])}, err
}

// Seal encrypts a value for one place, so that it cannot be moved to another row.
func (m Master) Seal(place string, value []byte) []byte {
	return m.aead.Seal([]byte{sealVersion}, nil, value, []byte(place))
}

// Unseal decrypts what was sealed for the place.
func (m Master) Unseal(place string, sealed []byte) ([]byte, error) {
	if len(sealed) > 0 && sealed[0] == sealVersion {
		if value, err := m.aead.Open(nil, nil, sealed[1:], []byte(place)); err == nil {
			return value, nil
		}
	}
	return nil, fmt.Errorf("cannot decrypt %s: the master key is not the one that this database was made with, which every replica needs", place)
}

// Tag vouches for a text, the same way at every replica and for ever.
func (m Master) Tag(text string) string {
	tag := hmac.New(sha256.New, append([]byte("writ tag 1"), m.tokenSeed[:]...))
	tag.Write([]byte(text))
	return hex.EncodeToString(tag.Sum(nil))
}

func randomSeed() (seed [keySize]byte) {
	rand.Read(seed[:])
	return seed
}
