package gce

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/compute/metadata"
	"google.golang.org/api/googleapi"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/provider"
)

const (
	scopePrefix = "https://www.googleapis.com/auth/"
	loginHint   = "run `gcloud auth application-default login`, or name a credentials file with GOOGLE_APPLICATION_CREDENTIALS or with credentials under gce"
	tokenLimit  = 30 * time.Second
)

// credentialsFile is what muster reads of one itself.
type credentialsFile struct {
	Type             credentials.CredType `json:"type"`
	ClientEmail      string               `json:"client_email"`
	ImpersonationURL string               `json:"service_account_impersonation_url"`
	Audience         string               `json:"audience"`
}

// tokenURL is where a user's login is exchanged for a token. A service account's file names its own.
func tokenURL() string {
	return cmp.Or(os.Getenv("CLOUDSDK_AUTH_TOKEN_HOST"), "https://oauth2.googleapis.com/token")
}

func findCredentials(file string) (found *auth.Credentials, err error) {
	options := &credentials.DetectOptions{
		Scopes:   []string{scopePrefix + "cloud-platform"},
		TokenURL: tokenURL(),
		Client:   &http.Client{Timeout: tokenLimit},
	}
	if file == "" {
		found, err = credentials.DetectDefault(options)
	} else {
		found, err = readCredentials(file, options)
	}
	if err != nil {
		return nil, fault.WithHint(provider.Classify(provider.Permanent, fmt.Errorf("no usable Google credentials: %w", err)), loginHint)
	}
	return found, nil
}

func readCredentials(name string, options *credentials.DetectOptions) (*auth.Credentials, error) {
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	var file credentialsFile
	if json.Unmarshal(text, &file) != nil || file.Type == "" {
		return nil, fmt.Errorf("%s is not a JSON credentials file", name)
	}
	return credentials.NewCredentialsFromJSON(file.Type, text, options)
}

func defaultProject(ctx context.Context, found *auth.Credentials) string {
	if project := cmp.Or(os.Getenv("CLOUDSDK_CORE_PROJECT"), os.Getenv("GOOGLE_CLOUD_PROJECT")); project != "" {
		return project
	}
	if project, _ := found.ProjectID(ctx); project != "" {
		return project
	}
	// A user's login has only this one, which gcloud copied from its current project.
	project, _ := found.QuotaProjectID(ctx)
	return project
}

// caller is who the credentials belong to. A federated identity has no email.
type caller struct {
	Email   string `json:"email"`
	Subject string `json:"sub"`
}

func (p *Provider) whoAmI(ctx context.Context) (caller, error) {
	p.callerMutex.Lock()
	defer p.callerMutex.Unlock()
	if p.caller == nil {
		who, err := identify(ctx, p.credentials)
		if err != nil {
			return caller{}, explain("checking the Google credentials", err)
		}
		p.caller = &who
	}
	return *p.caller, nil
}

func identify(ctx context.Context, found *auth.Credentials) (who caller, err error) {
	token, err := found.Token(ctx)
	if err != nil {
		return who, err
	}
	var file credentialsFile
	switch {
	case json.Unmarshal(found.JSON(), &file) != nil: // they came from the metadata server
		who.Email, err = metadata.EmailWithContext(ctx, "default")
	case file.ImpersonationURL != "":
		who.Email, _, _ = strings.Cut(path.Base(file.ImpersonationURL), ":")
	case file.ClientEmail != "" || file.Audience != "":
		who = caller{Email: file.ClientEmail, Subject: file.Audience}
	default:
		return tokenOwner(ctx, token.Value)
	}
	return who, err
}

func tokenOwner(ctx context.Context, token string) (who caller, err error) {
	ctx, cancel := context.WithTimeout(ctx, tokenLimit)
	defer cancel()
	address := tokenURL()[:strings.LastIndex(tokenURL(), "/")+1] + "tokeninfo"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(url.Values{"access_token": {token}}.Encode()))
	if err != nil {
		return who, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return who, err
	}
	defer response.Body.Close()
	if err := googleapi.CheckResponse(response); err != nil {
		return who, err
	}
	err = json.NewDecoder(response.Body).Decode(&who)
	return who, err
}
