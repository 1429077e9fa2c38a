"""What each type of document calls itself and talks about, in folded text."""

from mlgym_extraction.cues import Cues

PROSPECTUS = Cues(
    {
        r"prospectus|official statement|offering (memorandum|circular|document|statement)|placement memorandum"
        r"|term ?sheet|final terms|pricing supplement|letter of offer|listing particulars|admission document"
        r"|information memorandum|form [sf]-(1|3|11)\b|\b424b\d|remarketing (circular|memorandum)"
        r"|prospekt|endgultige bedingungen|prospetto (informativo|di base)|condizioni definitive|folleto|prospecto"
        r"|note d'(operation|information)|conditions definitives"
        r"|招股|募集[说說]明[书書]|[供售]股章程|[发發]售通函|上市文件"
        r"|目論見書|نشرة (ال)?ا?ٕ?صدار": 1.0,
        r"new issue|book-entry|bond counsel|global offering|initial public offer|details of the (public )?(offer|issue)"
        r"|corporate identity number|key (investor )?information document|indicative terms|terms and conditions of the"
        r"|全球[发發]售|股份[发發]售": 0.8,
    },
    """prospectus, official statement, underwriter, bond counsel, the bonds, the notes, offer price, issue price,
    offering price, offer to sell, solicitation of an offer, book-entry, denomination, maturity date, issue date,
    use of proceeds, selling restriction, lead manager, bookrunner, book running, offer for sale, fresh issue,
    before you invest, investment objective, criminal offense, prospective investor, calculation agent, trade date,
    redemption, subscription, the offering, the offer, coupon, guarantor, red herring, not been registered,
    emittent, wertpapier, zeichnung, souscription, emetteur, sottoscrizione, suscripcion, oferta publica,
    募集, 发行人, 承销, 包銷, 章程, 發售, 認購, 认购, 保薦人, 保荐, 招股, الاكتتاب, الطرح, نشرة, المكتتب""",
)
FINANCIAL_REPORT = Cues(
    {
        r"form (10-?[kq]|20-f|40-f|11-k|n-csr)\b|(annual|quarterly) report (pursuant|under)": 1.2,
        r"(annual|interim|quarterly|half[- ]?year(ly)?|semi-?annual|integrated|quarter) (financial |management )?"
        r"(report|statement|accounts)|financial (statements|report\b)|report (and|&) accounts|registration document"
        r"|appendix 4[de]|etats financiers|rapport (annuel|financier|semestriel|trimestriel|d'activit|de gestion)"
        r"|tableau (d'activit|des resultats)|comptes (annuels|consolides)|compte de resultat|exercice clos"
        r"|(geschafts|jahres|quartals|zwischen|finanz)bericht|(jahres|konzern)abschluss|quartalsmitteilung"
        r"|relazione (finanziaria|semestrale|trimestrale)|bilancio (consolidato|d'esercizio)|resoconto intermedio"
        r"|informe (anual|trimestral|semestral|financiero)|cuentas anuales|estados financieros|jaarverslag"
        r"|demonstracoes (financeiras|contabeis)|arsredovisning|delarsrapport|(年度?|中期|季度)[报報]告?|有価証券報告書"
        r"|القوائم المالية|التقرير السنوي": 0.9,
        r"statements? of (financial position|profit or loss|comprehensive income)|income statement|balance sheet"
        r"|(months|year|period|quarter) ended|chiffre d'affaires|produit net bancaire|total (actif|passif)": 0.5,
    },
    """balance sheet, financial position, cash flows, comprehensive income, changes in equity, profit or loss,
    notes to the, notes to consolidated, notes to condensed, independent auditor, accounting firm, directors' report,
    discussion and analysis, total assets, total liabilities, accelerated filer, transition report, annual report,
    income statement, profit before, retained earnings, stated capital, cost of sales, chairman's, financial highlights,
    financial statements, dear shareholders, dear fellow, to our shareholders, to shareholders, net asset value,
    chiffre d'affaires, resultat net, resultat d'exploitation, activites ordinaires, capitaux propres, immobilisations,
    produit net bancaire, commissaires aux comptes, total actif, total passif, tresorerie, valeur ajoutee, exercice,
    resultat financier, avant impot, bilanz, verlustrechnung, lagebericht, eigenkapital, umsatzerlose,
    stato patrimoniale, conto economico, patrimonio net, cuenta de resultados, perdidas y ganancias, auditor:,
    资产负债表, 利润表, 现金流量, 財務狀況表, 損益, 現金流量, 財務報表, 财务报表""",
)
NON_FINANCIAL_REPORT = Cues(
    {
        r"(sustainab\w+|esg|csr|responsib\w+|impact|climate|tcfd|environmental|citizenship|social|stewardship|purpose)"
        r"( [a-z&]+){0,2} (report|review|update|disclosures?|statement|summary)\b|non[- ]?financial (\w+ )?"
        r"(report|statement|information|disclosure|declaration)|environment(al)?,? social,? (and|&) governance"
        r"|non[- ]?finanziari|(bilancio|report|rapporto|relazione) (\w+ )?(di sostenibilita|sociale)|\bdnf\b"
        r"|nachhaltigkeits|nichtfinanziell|extra-financiere|rapport (rse|de durabilite|de developpement durable)"
        r"|(informe|memoria|reporte) de sostenibilidad|informacion no financiera|relatorio de sustentabilidade"
        r"|duurzaamheids|hallbarhets|可持[续續][发發]展[报報]告|社[会會][责責]任[报報]告|社[会會]及管治[报報]告": 1.1,
        r"sustainability|\besg\b|sostenibilita|nachhaltigkeit|corporate (social )?responsibility|254/2016": 0.6,
    },
    """sustainab, stakeholder, materiality, emissions, greenhouse, scope 1, human rights, diversity, biodiversity,
    health and safety, supply chain, communities, gri standard, gri content, gri index, global reporting, tcfd, sasb,
    net zero, net-zero, climate, waste, our people, anti-corruption, environmental, non-financial, about this report,
    sostenibil, materialita, nota metodologica, emissioni, diritti umani, corruzione, salute e sicurezza, 254/2016,
    ambiental, rifiuti, risorse umane, fornitori, non finanziari, nachhaltig, wesentlichkeit, menschenrechte,
    lieferkette, klima, parties prenantes, developpement durable, grupos de interes, 排放, 持份者, 利益相关""",
)
ADHOC = Cues(
    {
        r"form [86]-k\b|current report|report of foreign private issuer": 1.3,
        r"(news|press|media|earnings|asx|stock exchange) release|immediate release|exhibit 99|\bad[- ]?hoc"
        r"|inside information|profit warning|trading (update|statement)|\brns\b|announcement|business wire|newswire"
        r"|\b(reports|announces|delivers|posts) (\S+ ){0,9}(results|earnings|sales|income|quarter|revenues?|eps)\b"
        r"|pressemitteilung|insiderinformation|communique|comunicato stampa|hecho relevante|informacion privilegiada"
        r"|fato relevante|本公[告佈布]|公告|盈利[预預警]|[内內]幕消息|適時開示": 1.0,
        r"\bannounce[sd]\b|\((nyse|nasdaq)[^:)]{0,12}:": 0.6,
    },
    """today announced, today reported, announced today, reported today, announces, conference call, webcast,
    investor relations, media contact, investor contact, press release, news release, this announcement, (nyse:,
    (nasdaq:, earliest event, item 9.01, item 8.01, item 5.0, item 2.02, item 7.01, item 1.01, rule 14a-12, rule 425,
    hereunto duly, guidance, non-gaap, chief executive officer said, diluted eps, adjusted eps, by order of the board,
    596/2014, 本公告, 本公佈, 承董事會命, 董事會謹此, 董事会及全体董事保证, 特此公告, 股份代號""",
)
# Documents that are none of the four, though many share their words.
OTHER = Cues(
    {
        r"\babstract\b|arxiv|doi\.org|user('s)? (guide|manual)|handbook|\bmanual\b|syllabus|brochure|working paper"
        r"|proxy statement|schedule 14a|notice of (the )?(\d+ )?(annual|extraordinary|special)|einladung|invoice"
        r"|articles of (association|incorporation)|code of (conduct|ethics)|(earnings|conference) call transcript"
        r"|investor presentation|\bsatzung|vergutungs(bericht|system)|curriculum|\bthesis\b|journal of": 1.0,
    },
    """et al., we propose, university, related work, this paper, this study, dataset, students, click, tap the,
    tagesordnung, hauptversammlung, proxy card, survey, this guide, experiments, respondents""",
)
DOCUMENT_CUES = {
    "prospectus": PROSPECTUS,
    "financial_report": FINANCIAL_REPORT,
    "non_financial_report": NON_FINANCIAL_REPORT,
    "adhoc": ADHOC,
    "other": OTHER,
}
