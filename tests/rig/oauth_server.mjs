// An OAuth server that is not Duly's: node oauth_server.mjs NODE_MODULES PORT [REDIRECT_URI]
// Each start makes a new signing key. It grants any scope, and only grace, hal and sam have roles.
import { createPrivateKey, generateKeyPairSync, randomUUID } from "node:crypto";

const [modules, port, redirect] = process.argv.slice(2);
const { default: Provider } = await import(`${modules}/oidc-provider/lib/index.js`);
// By way of PEM, since Node 20 can deadlock in exporting a key that it generated as a JWK.
const { privateKey: pem } = generateKeyPairSync("rsa", {
  modulusLength: 2048,
  privateKeyEncoding: { type: "pkcs8", format: "pem" },
});
const key = createPrivateKey(pem).export({ format: "jwk" });
const scope = "service operator support";
const roles = { grace: "operator", hal: "operator", sam: "support" };

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [{ ...key, kid: randomUUID() }] },
  clients: [
    {
      client_id: "backend",
      client_secret: "a secret",
      grant_types: ["client_credentials", ...(redirect ? ["authorization_code"] : [])],
      response_types: redirect ? ["code"] : [],
      redirect_uris: redirect ? [redirect] : [],
    },
  ],
  extraTokenClaims: (_, token) => (roles[token.accountId] ? { roles: [roles[token.accountId]] } : undefined),
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: {
      defaultResource: () => "urn:duly",
      useGrantedResource: () => true,
      getResourceServerInfo: (_, resource) => ({
        scope,
        audience: resource.replace("urn:", ""),
        accessTokenFormat: "jwt",
      }),
    },
  },
});
provider.listen(port, "127.0.0.1", () => console.log("listening"));
