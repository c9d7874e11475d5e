// The token that a client sends, and the certificates that it trusts.
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { ArgumentError } from "./errors";

/** Either field turns TLS on. Keep credentials in #private fields, which console.log hides. */
export interface Credentials {
  token?: string;
  /** Certificates in PEM form. */
  roots?: string;
}

function read(path: string, source: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (/fs_[0-9a-f]{16}/.test(path)) {
      throw new ArgumentError(`${source} has a token, where a file's name belongs`);
    }
    const { code } = error as NodeJS.ErrnoException;
    throw new ArgumentError(`cannot read ${path}, which ${source} names: ${code}`);
  }
}

function tokenIn(text: string, source: string): string {
  // A byte order mark counts as white space.
  const token = text.trim();
  if (/^[!-~]+$/.test(token)) return token;
  throw new ArgumentError(`${source} does not hold a token, which is one word of printable ASCII`);
}

function findToken(given?: string): string | undefined {
  const { FARSHORE_TOKEN: text, FARSHORE_TOKEN_FILE: path } = process.env;
  if (given) return tokenIn(given, "the option token");
  if (text) return tokenIn(text, "FARSHORE_TOKEN");
  return path ? tokenIn(read(path, "FARSHORE_TOKEN_FILE"), path) : undefined;
}

function findRoots(given?: string): string | undefined {
  const path = given || process.env.FARSHORE_CA;
  if (!path) return undefined;
  const source = given ? "the option ca" : "FARSHORE_CA";
  const pem = read(path, source);
  try {
    // Node would take any text, and then trust nobody.
    new X509Certificate(pem);
  } catch {
    throw new ArgumentError(`${path}, which ${source} names, has no certificate in PEM form`);
  }
  return pem;
}

/** Each argument defaults to the environment. */
export function findCredentials(token?: string, ca?: string): Credentials {
  return { token: findToken(token), roots: findRoots(ca) };
}
