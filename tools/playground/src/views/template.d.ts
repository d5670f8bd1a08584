/** minigrad's page.html with its style and scripts, and with no data yet. bundle.mjs supplies it. */
declare const PAGE_TEMPLATE: string;
