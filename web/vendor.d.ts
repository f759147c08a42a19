// What the page uses of its two libraries. cmake/WebLibraries.cmake finds the libraries themselves.

declare module "*/vendor/marked.js" {
  type Block = { raw: string };
  export const marked: {
    use(extension: object): void;
    lexer(text: string): Block[] & { links: object };
    parser(blocks: Block[]): string;
  };
}

declare module "*/vendor/purify.js" {
  const purify: { sanitize(html: string, settings: object): DocumentFragment };
  export default purify;
}
