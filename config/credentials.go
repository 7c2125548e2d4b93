package config

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/nats-io/jwt/v2"
)

// CheckCredentials reads a NATS .creds file as the client will. Given one that it does
// not understand, the client sends all of it to the server, the secret seed too.
func CheckCredentials(path string) error {
	content, err := readFile(path, maxTextFile)
	if err != nil {
		return fmt.Errorf("it must be the path of a .creds file: %w", withoutPath(err))
	}
	token, err := jwt.ParseDecoratedJWT(content)
	if err == nil {
		_, err = jwt.DecodeUserClaims(token)
	}
	if err == nil {
		_, err = jwt.ParseDecoratedUserNKey(content)
	}
	if err != nil {
		return errors.New("the file must have a user's JWT and seed as nsc wrote them: in UTF-8, with LF or CRLF line ends, and no blanks around a line")
	}
	return nil
}

// withoutPath is for a path that may be the secret itself, given by mistake.
func withoutPath(err error) error {
	if failed, isAboutPath := errors.AsType[*fs.PathError](err); isAboutPath {
		return failed.Err
	}
	return err
}
